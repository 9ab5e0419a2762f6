import { readUint32, writeUint32 } from "../../../../shared/bytes.js";
import type { FamilySpec } from "../backend.js";

/** Segment records live in RocksDB's default family, so that format 1 needs no new family. */
export const SEGMENT_FAMILY: FamilySpec = { name: "default", workload: "small" };

/** The first byte of a pointer. A value that starts with it goes to a segment however small it is. */
const POINTER_MARK = 0xff;
const POINTER_BYTES = 17;
/** A smaller value costs RocksDB less than the sync of a segment would. */
const MIN_SEGMENT_VALUE_BYTES = 4096;

/** Where a value lies, and what it must hash to. */
export interface Pointer {
  readonly segment: number;
  readonly at: number;
  readonly length: number;
  readonly crc: number;
}

export const isPointer = (stored: Uint8Array): boolean => stored[0] === POINTER_MARK;

export const belongsInSegment = (value: Uint8Array): boolean =>
  value.length >= MIN_SEGMENT_VALUE_BYTES || isPointer(value);

export function encodePointer({ segment, at, length, crc }: Pointer): Buffer {
  const bytes = Buffer.allocUnsafe(POINTER_BYTES);
  bytes[0] = POINTER_MARK;
  writeUint32(bytes, 1, segment);
  writeUint32(bytes, 5, at);
  writeUint32(bytes, 9, length);
  writeUint32(bytes, 13, crc);
  return bytes;
}

/** `undefined` if it is malformed. */
export function decodePointer(bytes: Buffer): Pointer | undefined {
  if (bytes.length !== POINTER_BYTES) return undefined;
  return {
    segment: readUint32(bytes, 1),
    at: readUint32(bytes, 5),
    length: readUint32(bytes, 9),
    crc: readUint32(bytes, 13),
  };
}

/** What the database knows of one segment. */
export interface SegmentRecord {
  /** In whole pages. Whatever lies past it is garbage. */
  readonly committedBytes: number;
  /** Every key that has pointed into the segment lies between these, both included. */
  readonly firstKey: Buffer;
  readonly lastKey: Buffer;
}

/** A segment's record has its number as its key. */
export function segmentKey(segment: number): Buffer {
  const key = Buffer.allocUnsafe(4);
  key.writeUInt32BE(segment);
  return key;
}

/** No segment has this number. Its row holds the key of the highest segment ever removed. */
export const HIGHEST_REMOVED_KEY = segmentKey(0);

const KEYS_AT = 8;

export function encodeRecord({ committedBytes, firstKey, lastKey }: SegmentRecord): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(KEYS_AT), firstKey, lastKey]);
  writeUint32(bytes, 0, committedBytes);
  writeUint32(bytes, 4, firstKey.length);
  return bytes;
}

/** `undefined` if it is malformed. */
export function decodeRecord(bytes: Buffer): SegmentRecord | undefined {
  if (bytes.length < KEYS_AT) return undefined;
  const lastKeyAt = KEYS_AT + readUint32(bytes, 4);
  if (lastKeyAt > bytes.length) return undefined;
  return {
    committedBytes: readUint32(bytes, 0),
    firstKey: bytes.subarray(KEYS_AT, lastKeyAt),
    lastKey: bytes.subarray(lastKeyAt),
  };
}
