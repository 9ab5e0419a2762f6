/** The part of the untyped binding that the backend uses. */
declare module "rocksdb-native" {
  export interface ReadBatch {
    get(key: Uint8Array): Promise<Buffer | null>;
    tryFlush(): void;
  }

  /** Private: one operation of a batch, as native code reads it. */
  export type NativeOperation = { type: number; columnFamily: ArrayBuffer } & (
    | { key: Uint8Array; value?: Uint8Array }
    | { start: Uint8Array; end: Uint8Array }
  );

  export interface WriteBatch {
    /** Private. */
    _operations: NativeOperation[];
    /** Private: makes room in native memory for `_operations`. */
    _resize(): void;
    flush(): Promise<void>;
    destroy(): void;
  }

  export interface RowStream extends AsyncIterable<{ key: Buffer; value: Buffer }> {
    /** The next row, if it has been fetched already. */
    read(): { key: Buffer; value: Buffer } | null;
    destroy(error: Error): void;
  }

  export default class RocksDB {
    static ColumnFamily: new (
      name: string,
      options: object,
    ) => object;
    static constants: {
      walRecoveryMode: {
        TOLERATE_CORRUPTED_TAIL_RECORDS: number;
        SKIP_ANY_CORRUPTED_RECORDS: number;
      };
      bottommostLevelCompaction: { FORCE: number };
    };
    /** Private: the family of a session. */
    readonly _columnFamily: { readonly _handle: ArrayBuffer };
    constructor(path: string, options: object);
    ready(): Promise<void>;
    close(): Promise<void>;
    columnFamily(name: string): RocksDB;
    snapshot(): RocksDB;
    read(options: { capacity: number; autoDestroy: boolean; fillCache: boolean }): ReadBatch;
    write(options: { capacity: number }): WriteBatch;
    iterator(options: {
      gte: Uint8Array | undefined;
      lt: Uint8Array | undefined;
      capacity: number;
      /** Without them, each value is `null`. */
      values: boolean;
    }): RowStream;
    flush(): Promise<void>;
    compact(options: { bottommostLevelCompaction: number }): Promise<void>;
    getProperty(name: string): Promise<string | undefined>;
  }
}
