import { crc32c, joinCrcs } from "../crc.js";
import {
  CONTENT_AT,
  FRAME_HEADER_BYTES,
  IDENTIFIER_FRAME,
  MAX_FRAME_CONTENT_BYTES,
  mask,
  PLAIN,
} from "./frames.js";

interface Frame {
  readonly at: number;
  /** Of its share of the payload's start. */
  readonly startCrc: number;
  /** Which gap is the rest of it, or −1. */
  readonly gap: number;
}

/** Uncompressed frames of a payload whose start is known, and whose rest is yet to be read into them. */
export class PlainFrames {
  /** Where the rest goes, in order. */
  readonly gaps: Buffer[] = [];
  readonly #bytes: Buffer;
  readonly #frames: Frame[] = [];

  constructor(prefix: Uint8Array, start: Uint8Array, restBytes: number) {
    const length = start.length + restBytes;
    let at = prefix.length + IDENTIFIER_FRAME.length;
    const bytes = Buffer.allocUnsafe(
      at + Math.ceil(length / MAX_FRAME_CONTENT_BYTES) * CONTENT_AT + length,
    );
    bytes.set(prefix);
    bytes.set(IDENTIFIER_FRAME, prefix.length);
    for (let from = 0; from < length; from += MAX_FRAME_CONTENT_BYTES) {
      const size = Math.min(MAX_FRAME_CONTENT_BYTES, length - from);
      const known = start.subarray(from, from + size);
      const end = at + CONTENT_AT + size;
      bytes[at] = PLAIN;
      bytes.writeUIntLE(end - at - FRAME_HEADER_BYTES, at + 1, 3);
      bytes.set(known, at + CONTENT_AT);
      const gap =
        known.length < size
          ? this.gaps.push(bytes.subarray(at + CONTENT_AT + known.length, end))
          : 0;
      this.#frames.push({ at, startCrc: known.length > 0 ? crc32c(known) : 0, gap: gap - 1 });
      at = end;
    }
    this.#bytes = bytes;
  }

  /** Takes the CRC-32C of each gap, now that they are filled, and returns the prefix and the frames. */
  finish(gapCrcs: readonly number[]): Buffer {
    for (const { at, startCrc, gap } of this.#frames) {
      const crc = joinCrcs(startCrc, gapCrcs[gap] ?? 0, this.gaps[gap]?.length ?? 0);
      this.#bytes.writeUInt32LE(mask(crc), at + FRAME_HEADER_BYTES);
    }
    return this.#bytes;
  }
}
