import { copyInto, readUint32 } from "../bytes.js";
import { decodeError } from "../errors.js";
import { crc32c, joinCrcs } from "./crc.js";
import { compress, declaredLength, uncompress } from "./snappy.js";

const COMPRESSED = 0x00;
export const PLAIN = 0x01;
const FIRST_SKIPPABLE = 0x80;
const IDENTIFIER = 0xff;

export const FRAME_HEADER_BYTES = 4;
export const MAX_FRAME_CONTENT_BYTES = 65_536;
const CRC_BYTES = 4;
export const CONTENT_AT = FRAME_HEADER_BYTES + CRC_BYTES;
/** No encoding of a full frame is longer: one literal, at most six bytes, for each byte. */
const MAX_COMPRESSED_BYTES = 10 + 6 * MAX_FRAME_CONTENT_BYTES;

export const IDENTIFIER_FRAME = Buffer.from("\xff\x06\x00\x00sNaPpY", "latin1");

/** Snappy frames carry a CRC-32C in this form, and so do RocksDB's log records. */
export const mask = (crc: number): number => (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;

export const maskedCrc = (content: Uint8Array): number => mask(crc32c(content));

/** The whole size of the frame whose header is at `at`, refused if its type rules it out. */
export function frameSize(bytes: Buffer, at: number, isFirst: boolean): number {
  const type = bytes[at] ?? 0;
  const size = FRAME_HEADER_BYTES + (readUint32(bytes, at) >>> 8);
  if (type === IDENTIFIER) {
    if (size !== IDENTIFIER_FRAME.length) throw decodeError("wrong Snappy stream identifier");
  } else if (isFirst) {
    throw decodeError("the Snappy stream identifier is missing");
  } else if (type === PLAIN || type === COMPRESSED) {
    if (size < CONTENT_AT) throw decodeError("a frame is too short for its checksum");
    if (size - CONTENT_AT > (type === PLAIN ? MAX_FRAME_CONTENT_BYTES : MAX_COMPRESSED_BYTES))
      throw decodeError(`a frame holds more than ${MAX_FRAME_CONTENT_BYTES} bytes`);
  } else if (type < FIRST_SKIPPABLE) {
    throw decodeError(`frame type ${type} is reserved`);
  }
  return size;
}

/** How many bytes will come out of a whole frame, told without decompressing it. */
export function frameContentSize(bytes: Buffer, at: number, size: number): number {
  switch (bytes[at]) {
    case PLAIN:
      return size - CONTENT_AT;
    case COMPRESSED: {
      const length = declaredLength(bytes, at + CONTENT_AT, at + size);
      if (length <= MAX_FRAME_CONTENT_BYTES) return length;
      throw decodeError(`a frame holds more than ${MAX_FRAME_CONTENT_BYTES} bytes`);
    }
    case IDENTIFIER:
      for (let byte = FRAME_HEADER_BYTES; byte < size; byte++) {
        if (bytes[at + byte] !== IDENTIFIER_FRAME[byte])
          throw decodeError("wrong Snappy stream identifier");
      }
      return 0;
    default:
      return 0;
  }
}

/** Checks and unpacks frames that a `ChunkScanner` has measured to fill `payload` exactly, and returns its CRC-32C. */
export function decodeFrames(frames: Buffer, payload: Buffer): number {
  let payloadCrc = 0;
  let written = 0;
  for (let at = 0; at < frames.length; ) {
    const type = frames[at];
    const end = at + frameSize(frames, at, at === 0);
    if (type === PLAIN || type === COMPRESSED) {
      const stored = frames.subarray(at + CONTENT_AT, end);
      const content = type === PLAIN ? stored : uncompress(stored);
      // The copy brings the bytes into the cache faster than the CRC would.
      copyInto(payload, written, content);
      const crc = crc32c(content);
      if (mask(crc) !== readUint32(frames, at + FRAME_HEADER_BYTES))
        throw decodeError("a frame fails its CRC");
      written += content.length;
      payloadCrc = joinCrcs(payloadCrc, crc, content.length);
    }
    at = end;
  }
  return payloadCrc;
}

/** Frames `payload` behind `prefix`, compressing each frame that gains by it. */
export function encodeFrames(prefix: Uint8Array, payload: Uint8Array): Buffer {
  const parts = [prefix, IDENTIFIER_FRAME];
  for (let from = 0; from < payload.length; from += MAX_FRAME_CONTENT_BYTES) {
    const content = payload.subarray(from, from + MAX_FRAME_CONTENT_BYTES);
    const packed = compress(content);
    const stored = packed.length < content.length ? packed : content;
    const header = Buffer.allocUnsafe(CONTENT_AT);
    header[0] = stored === content ? PLAIN : COMPRESSED;
    header.writeUIntLE(CRC_BYTES + stored.length, 1, 3);
    header.writeUInt32LE(maskedCrc(content), FRAME_HEADER_BYTES);
    parts.push(header, stored);
  }
  return Buffer.concat(parts);
}
