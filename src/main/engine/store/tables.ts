import { messageOf, present, type VerityError } from "../../../shared/errors.js";
import {
  type ByteReader,
  corruptRow,
  type FamilySpec,
  getShared,
  type KeyRange,
  type Operation,
  type SharedRead,
} from "../backend/backend.js";
import { slotBound } from "./key-codecs.js";
import { type Metadata, metadataValues, type Table, tables } from "./schema.js";

export function corruption<Key, Value>(
  table: Table<Key, Value>,
  key: Key,
  problem: string,
): VerityError {
  return corruptRow(table.name, table.key.encode(key), problem, table.key.describe(key));
}

export function missingRow<Key, Value>(table: Table<Key, Value>, key: Key): VerityError {
  return corruption(table, key, "the row is missing");
}

function decodeValue<Key, Value>(table: Table<Key, Value>, key: Key, bytes: Buffer): Value {
  try {
    return table.value.decode(bytes);
  } catch (error) {
    throw corruption(table, key, messageOf(error));
  }
}

function decodeValues<Key, Value>(
  table: Table<Key, Value>,
  keys: readonly Key[],
  rows: readonly (Buffer | undefined)[],
): (Value | undefined)[] {
  return keys.map((key, at) => {
    const bytes = rows[at];
    return bytes && decodeValue(table, key, bytes);
  });
}

function decodeKey<Key, Value>(table: Table<Key, Value>, bytes: Buffer): Key {
  try {
    return table.key.decode(bytes);
  } catch (error) {
    throw corruptRow(table.name, bytes, messageOf(error));
  }
}

/** Typed rows. One that does not decode is corruption, with its table and key. */
export class TableReader {
  readonly #bytes: ByteReader;

  constructor(bytes: ByteReader) {
    this.#bytes = bytes;
  }

  async getMany<Key, Value>(
    table: Table<Key, Value>,
    keys: readonly Key[],
  ): Promise<(Value | undefined)[]> {
    return decodeValues(table, keys, await this.#bytes.get(table.name, keys.map(table.key.encode)));
  }

  async get<Key, Value>(table: Table<Key, Value>, key: Key): Promise<Value | undefined> {
    return (await this.getMany(table, [key]))[0];
  }

  /** As `ByteReader.getShared`. */
  async getShared<Key, Value>(
    table: Table<Key, Value>,
    keys: readonly Key[],
    read: SharedRead,
  ): Promise<(Value | undefined)[]> {
    return decodeValues(
      table,
      keys,
      await getShared(this.#bytes, table.name, keys.map(table.key.encode), read),
    );
  }

  /** For rows that the schema says must exist. */
  async requireMany<Key, Value>(table: Table<Key, Value>, keys: readonly Key[]): Promise<Value[]> {
    const values = await this.getMany(table, keys);
    return keys.map((key, at) => {
      const value = values[at];
      if (value === undefined) throw missingRow(table, key);
      return value;
    });
  }

  async require<Key, Value>(table: Table<Key, Value>, key: Key): Promise<Value> {
    return present((await this.requireMany(table, [key]))[0], "the row");
  }

  /** Pages of rows, in key order. */
  async *scan<Key, Value>(
    table: Table<Key, Value>,
    range?: KeyRange,
  ): AsyncGenerator<[Key, Value][]> {
    for await (const page of this.#bytes.scan(table.name, range)) {
      yield page.map((row) => {
        const key = decodeKey(table, row.key);
        return [key, decodeValue(table, key, row.value)];
      });
    }
  }

  /** Pages of keys, in order. It reads no proof from its segment. */
  async *scanKeys<Key, Value>(table: Table<Key, Value>, range?: KeyRange): AsyncGenerator<Key[]> {
    for await (const page of this.#bytes.scan(table.name, { ...range, keysOnly: true }))
      yield page.map(({ key }) => decodeKey(table, key));
  }

  /** For tables that are small whatever the chain's length. */
  async all<Key, Value>(table: Table<Key, Value>): Promise<[Key, Value][]> {
    const rows: [Key, Value][] = [];
    for await (const page of this.scan(table)) rows.push(...page);
    return rows;
  }
}

/** The rows of one atomic write. Values are not copied. */
export class WriteBatch {
  readonly operations: Operation[] = [];

  put<Key, Value>(table: Table<Key, Value>, key: Key, value: Value): void {
    this.putEncoded(table, table.key.encode(key), table.value.encode(value));
  }

  /** For bytes that are in the table's encoding already. `crc` is the value's CRC-32C, if that is at hand. */
  putEncoded(table: FamilySpec, key: Uint8Array, value: Uint8Array, crc?: number): void {
    this.operations.push({ type: "put", family: table.name, key, value, crc });
  }

  delete<Key, Value>(table: Table<Key, Value>, key: Key): void {
    this.operations.push({ type: "delete", family: table.name, key: table.key.encode(key) });
  }

  /** The schema's only range tombstone, so that none can reach another table. */
  deleteProofs(fromSlot: number, toSlot: number): void {
    const from = slotBound(fromSlot);
    const to = slotBound(toSlot);
    this.operations.push({ type: "deleteRange", family: tables.proofs.name, from, to });
  }

  putMetadata<Name extends keyof Metadata>(name: Name, value: Metadata[Name]): void {
    this.put(tables.metadata, name, metadataValues[name].encode(value));
  }
}
