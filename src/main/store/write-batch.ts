import type { Operation } from "../backend/backend.js";
import { slotBound } from "./key-codecs.js";
import { type Metadata, metadataValues, type Table, tables } from "./schema.js";

/** Rows on their way into one atomic write. Values are not copied. */
export class WriteBatch {
  readonly operations: Operation[] = [];

  /** `crc` is the CRC-32C of the encoded value, if that is at hand. */
  put<Key, Value>(table: Table<Key, Value>, key: Key, value: Value, crc?: number): void {
    this.operations.push({
      type: "put",
      family: table.name,
      key: table.key.encode(key),
      value: table.value.encode(value),
      crc,
    });
  }

  delete<Key, Value>(table: Table<Key, Value>, key: Key): void {
    this.operations.push({ type: "delete", family: table.name, key: table.key.encode(key) });
  }

  /** The schema's only range tombstone, so that none can reach another table. */
  deleteProofs(fromSlot: number, toSlot: number): void {
    const [from, to] = [slotBound(fromSlot), slotBound(toSlot)];
    this.operations.push({ type: "deleteRange", family: tables.proofs.name, from, to });
  }

  putMetadata<Name extends keyof Metadata>(name: Name, value: Metadata[Name]): void {
    this.put(tables.metadata, name, metadataValues[name].encode(value));
  }
}
