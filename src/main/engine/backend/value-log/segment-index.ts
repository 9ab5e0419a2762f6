import { copyOf } from "../../../../shared/bytes.js";
import { type ByteReader, corruptRow, type Operation } from "../backend.js";
import {
  decodeRecord,
  encodeRecord,
  HIGHEST_REMOVED_KEY,
  SEGMENT_FAMILY,
  type SegmentRecord,
  segmentKey,
} from "./encoding.js";

const family = SEGMENT_FAMILY.name;

/** The database's records of its segments. A change here yields the operations that store it. */
export class SegmentIndex {
  readonly records = new Map<number, SegmentRecord>();
  #highestRemoved = 0;

  static async read(reader: ByteReader): Promise<SegmentIndex> {
    const index = new SegmentIndex();
    for await (const page of reader.scan(family)) {
      for (const { key, value } of page) {
        const record = key.length === HIGHEST_REMOVED_KEY.length && decodeRecord(value);
        if (key.equals(HIGHEST_REMOVED_KEY) && value.length === key.length)
          index.#highestRemoved = value.readUInt32BE();
        else if (record) index.records.set(key.readUInt32BE(), record);
        else throw corruptRow(family, key, "the record of a segment is malformed");
      }
    }
    return index;
  }

  /** The highest number that a segment has ever had. */
  get newest(): number {
    return [...this.records.keys()].reduce((a, b) => Math.max(a, b), this.#highestRemoved);
  }

  get totalBytes(): number {
    return [...this.records.values()].reduce((sum, { committedBytes }) => sum + committedBytes, 0);
  }

  /** `keys` now point into the segment, below `end`. */
  extend(segment: number, end: number, keys: readonly Uint8Array[]): Operation {
    const old = this.records.get(segment);
    const all = old ? [old.firstKey, old.lastKey, ...keys] : keys;
    const record = {
      committedBytes: Math.max(end, old?.committedBytes ?? 0),
      firstKey: copyOf(all.reduce((a, b) => (Buffer.compare(a, b) < 0 ? a : b))),
      lastKey: copyOf(all.reduce((a, b) => (Buffer.compare(a, b) > 0 ? a : b))),
    };
    this.records.set(segment, record);
    return { type: "put", family, key: segmentKey(segment), value: encodeRecord(record) };
  }

  /** The record stays in `records` so that reads still work until these operations are synced. */
  removal(segment: number): Operation[] {
    this.#highestRemoved = Math.max(this.#highestRemoved, segment);
    return [
      { type: "delete", family, key: segmentKey(segment) },
      { type: "put", family, key: HIGHEST_REMOVED_KEY, value: segmentKey(this.#highestRemoved) },
    ];
  }
}
