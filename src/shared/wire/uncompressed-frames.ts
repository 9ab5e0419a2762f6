// Proofs do not compress, so a chunk that this node writes has plain frames. Its size then follows
// from the payload's length.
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

/** Fills `chunk`, of `plainChunkBytes`, with the payload that `parts` make up, and returns the payload's CRC-32C. */
export function writePlainChunk(chunk: Buffer, code: number, parts: readonly Uint8Array[]): number {
  const payloadBytes = parts.reduce((sum, { length }) => sum + length, 0);
  let at = prefixBytes(payloadBytes);
  chunk[0] = code;
  chunk.set(encodeVarint(payloadBytes), 1);
  chunk.set(IDENTIFIER_FRAME, at - IDENTIFIER_FRAME.length);
  let payloadCrc = 0;
  for (let from = 0; from < payloadBytes; from += MAX_FRAME_CONTENT_BYTES) {
    const size = Math.min(MAX_FRAME_CONTENT_BYTES, payloadBytes - from);
    const content = chunk.subarray(at + CONTENT_AT, at + CONTENT_AT + size);
    copyFromParts(content, parts, from);
    const crc = crc32c(content);
    chunk[at] = PLAIN;
    chunk.writeUIntLE(CONTENT_AT - FRAME_HEADER_BYTES + size, at + 1, 3);
    chunk.writeUInt32LE(mask(crc), at + FRAME_HEADER_BYTES);
    payloadCrc = joinCrcs(payloadCrc, crc, size);
    at += CONTENT_AT + size;
  }
  return payloadCrc;
}

/** Fills `target` with the bytes that start at `from` in the parts end to end. */
function copyFromParts(target: Buffer, parts: readonly Uint8Array[], from: number): void {
  let partAt = -from;
  for (const part of parts) {
    const start = Math.max(0, -partAt);
    const end = Math.min(part.length, target.length - partAt);
    if (start < end) copyInto(target, partAt + start, part.subarray(start, end));
    partAt += part.length;
  }
}
