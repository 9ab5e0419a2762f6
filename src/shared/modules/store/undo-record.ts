import { crc32 } from "node:zlib";
import { asBuffer } from "../../bytes.js";
import { loadNative } from "../../installation.js";
import type { Cursor } from "./types.js";
import type { Changes } from "./write-buffer.js";

/** What it takes to leave one block, and all that was written since. */
export interface UndoRecord {
  /** Where the module stood before the block. */
  readonly before: Cursor;
  /** Whether `init` has run since. */
  readonly hasInit: boolean;
  /** The values that the keys had before the block, as `packChanges` gives them. */
  readonly replaced: Uint8Array;
}

/** Which records a store holds: `count` of them, numbered from `first`. */
export interface UndoExtent {
  readonly first: number;
  readonly count: number;
  readonly bytes: number;
}

/** What one call overwrote. With `before` it applied a block; without, it joins the last block. */
export interface UndoEntry extends Pick<UndoRecord, "replaced"> {
  readonly before?: Cursor | undefined;
  readonly hasInit?: boolean;
}

/** A key's length in 2 bytes, then its value's in 4. */
const ENTRY_HEADER_BYTES = 6;
const ABSENT = -1;
/** A CRC-32 of the rest, then the length of the JSON that follows. */
const RECORD_HEADER_BYTES = 8;
/** The records of 2,048 blocks would often be many times as large as the store itself. */
const MIN_COMPRESSED_BYTES = 1024;

const snappy = (): typeof import("snappy") => loadNative("snappy");

/** One buffer crosses between processes far faster than a map of small ones. */
export function packChanges(changes: Changes): Buffer {
  let length = 0;
  for (const [key, value] of changes) {
    length += ENTRY_HEADER_BYTES + Buffer.byteLength(key) + (value?.length ?? 0);
  }
  const packed = Buffer.allocUnsafe(length);
  let at = 0;
  for (const [key, value] of changes) {
    const keyBytes = packed.write(key, at + ENTRY_HEADER_BYTES);
    packed.writeUInt16LE(keyBytes, at);
    packed.writeInt32LE(value?.length ?? ABSENT, at + 2);
    at += ENTRY_HEADER_BYTES + keyBytes;
    if (value) packed.set(value, at);
    at += value?.length ?? 0;
  }
  return packed;
}

export function unpackChanges(bytes: Uint8Array): Changes {
  const packed = asBuffer(bytes);
  const changes: Changes = new Map();
  for (let at = 0; at < packed.length; ) {
    const keyEnd = at + ENTRY_HEADER_BYTES + packed.readUInt16LE(at);
    const valueBytes = packed.readInt32LE(at + 2);
    const key = packed.toString("utf8", at + ENTRY_HEADER_BYTES, keyEnd);
    at = keyEnd + Math.max(0, valueBytes);
    changes.set(key, valueBytes === ABSENT ? undefined : packed.subarray(keyEnd, at));
  }
  return changes;
}

export function encodeRecord({ before, hasInit, replaced }: UndoRecord): Buffer {
  const isCompressed = replaced.length >= MIN_COMPRESSED_BYTES || undefined;
  const json = Buffer.from(JSON.stringify({ before, hasInit, isCompressed }));
  const stored = isCompressed ? snappy().compressSync(asBuffer(replaced)) : replaced;
  const row = Buffer.concat([Buffer.alloc(RECORD_HEADER_BYTES), json, stored]);
  row.writeUInt32LE(json.length, 4);
  row.writeUInt32LE(crc32(row.subarray(4)), 0);
  return row;
}

/** `undefined` if the row is not as it was written. */
export function decodeRecord(row: Buffer): UndoRecord | undefined {
  if (row.length < RECORD_HEADER_BYTES || row.readUInt32LE(0) !== crc32(row.subarray(4))) {
    return undefined;
  }
  const jsonEnd = RECORD_HEADER_BYTES + row.readUInt32LE(4);
  const { isCompressed, ...fields } = JSON.parse(
    row.toString("utf8", RECORD_HEADER_BYTES, jsonEnd),
  );
  const stored = row.subarray(jsonEnd);
  return {
    ...fields,
    replaced: isCompressed ? snappy().uncompressSync(stored, { asBuffer: true }) : stored,
  };
}
