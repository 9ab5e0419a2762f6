// Proofs do not compress, so a chunk that this node writes has plain frames. The place of every
// byte then follows from the payload's length, and the payload can be read straight into its frames.
import { copyInto } from "../bytes.js";
import { crc32c, joinCrcs } from "./crc.js";
import {
  CONTENT_AT,
  FRAME_HEADER_BYTES,
  IDENTIFIER_FRAME,
  MAX_FRAME_CONTENT_BYTES,
  mask,
  PLAIN,
} from "./frames.js";
import { encodeVarint, varintBytes } from "./varint.js";

/** The code, the length and the identifier come before the first frame with content. */
const prefixBytes = (payloadBytes: number): number =>
  1 + varintBytes(payloadBytes) + IDENTIFIER_FRAME.length;

export function plainChunkBytes(payloadBytes: number): number {
  const frames = Math.ceil(payloadBytes / MAX_FRAME_CONTENT_BYTES);
  return prefixBytes(payloadBytes) + frames * CONTENT_AT + payloadBytes;
}

/** Copies the first bytes of the payload into `chunk`, and returns the pieces that the rest goes to. */
export function placePayload(chunk: Buffer, payloadBytes: number, start: Uint8Array): Buffer[] {
  const rest: Buffer[] = [];
  let at = prefixBytes(payloadBytes) + CONTENT_AT;
  for (let from = 0; from < payloadBytes; from += MAX_FRAME_CONTENT_BYTES) {
    const size = Math.min(MAX_FRAME_CONTENT_BYTES, payloadBytes - from);
    const known = Math.max(0, Math.min(size, start.length - from));
    if (known > 0) copyInto(chunk, at, start.subarray(from, from + known));
    if (known < size) rest.push(chunk.subarray(at + known, at + size));
    at += size + CONTENT_AT;
  }
  return rest;
}

/** Writes all that surrounds a payload which is in place, and returns the payload's CRC-32C. */
export function frameChunk(chunk: Buffer, code: number, payloadBytes: number): number {
  let at = prefixBytes(payloadBytes);
  chunk[0] = code;
  chunk.set(encodeVarint(payloadBytes), 1);
  chunk.set(IDENTIFIER_FRAME, at - IDENTIFIER_FRAME.length);
  let payloadCrc = 0;
  for (let from = 0; from < payloadBytes; from += MAX_FRAME_CONTENT_BYTES) {
    const size = Math.min(MAX_FRAME_CONTENT_BYTES, payloadBytes - from);
    const end = at + CONTENT_AT + size;
    const crc = crc32c(chunk.subarray(at + CONTENT_AT, end));
    chunk[at] = PLAIN;
    chunk.writeUIntLE(end - at - FRAME_HEADER_BYTES, at + 1, 3);
    chunk.writeUInt32LE(mask(crc), at + FRAME_HEADER_BYTES);
    payloadCrc = joinCrcs(payloadCrc, crc, size);
    at = end;
  }
  return payloadCrc;
}
