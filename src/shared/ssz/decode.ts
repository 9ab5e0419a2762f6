import { sameBytes } from "../bytes.js";
import { asVerityError, decodeError } from "../errors.js";

/** The part of an SSZ type that turns values into bytes and back. */
export interface SszCodec<T> {
  /** The longest encoding, in bytes. */
  readonly maxSize: number;
  /** Gives the canonical encoding. */
  serialize(value: T): Uint8Array;
  /** May accept more than the canonical encoding. */
  deserialize(bytes: Uint8Array): T;
}

/** Decodes the one canonical encoding of a value, and refuses anything else as `DECODE_ERROR`. */
export function decodeSsz<T>(type: SszCodec<T>, bytes: Uint8Array): T {
  if (bytes.length > type.maxSize)
    throw decodeError(`${bytes.length} bytes of SSZ, where at most ${type.maxSize} fit`);
  try {
    const value = type.deserialize(bytes);
    if (sameBytes(type.serialize(value), bytes)) return value;
  } catch (error) {
    throw asVerityError(error, "DECODE_ERROR", "malformed SSZ");
  }
  throw decodeError("the SSZ encoding is not canonical");
}
