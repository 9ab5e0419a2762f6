import { MAX_PAYLOAD_BYTES } from "../constants.js";
import { asVerityError, decodeError, VerityError } from "../errors.js";
import { loadNative } from "../installation.js";
import { readVarint } from "./varint.js";

const { compressSync, uncompressSync } = loadNative<typeof import("snappy")>("snappy");

/** The length that the raw Snappy block at `at` declares. */
export function declaredLength(bytes: Uint8Array, at = 0, end = bytes.length): number {
  const length = readVarint(bytes, at, end);
  if (!length) throw decodeError("a Snappy block ends inside its length");
  return Number(length.value);
}

/** The caller has bounded `declaredLength`, which is what this allocates. */
export function uncompress(block: Uint8Array): Buffer {
  try {
    return uncompressSync(block, { asBuffer: true }) as Buffer;
  } catch (error) {
    throw asVerityError(error, "DECODE_ERROR", "malformed Snappy block");
  }
}

export function compress(bytes: Uint8Array): Buffer {
  return compressSync(bytes);
}

export function checkPayloadSize(payload: Uint8Array): void {
  if (payload.length <= MAX_PAYLOAD_BYTES) return;
  const message = `a payload of ${payload.length} bytes is over the limit of ${MAX_PAYLOAD_BYTES}`;
  throw new VerityError("LIMIT_EXCEEDED", message);
}

/** Compresses SSZ bytes into a gossip message. */
export function encodeGossip(payload: Uint8Array): Uint8Array {
  checkPayloadSize(payload);
  return compress(payload);
}

/** The SSZ bytes of a gossip message, at most 10 MiB. Throws `DECODE_ERROR`. */
export function decodeGossip(message: Uint8Array): Uint8Array {
  const length = declaredLength(message);
  if (length > MAX_PAYLOAD_BYTES)
    throw decodeError(`a message declares ${length} bytes; the limit is ${MAX_PAYLOAD_BYTES}`);
  return uncompress(message);
}
