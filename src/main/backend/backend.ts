/** Keys from `from` up to, but not including, `to`. A missing end is open. */
export interface KeyRange {
  readonly from?: Uint8Array;
  readonly to?: Uint8Array;
}

export interface Row {
  readonly key: Buffer;
  readonly value: Buffer;
}

export type Operation =
  | {
      readonly type: "put";
      readonly family: string;
      readonly key: Uint8Array;
      readonly value: Uint8Array;
    }
  | { readonly type: "delete"; readonly family: string; readonly key: Uint8Array }
  | {
      readonly type: "deleteRange";
      readonly family: string;
      readonly from: Uint8Array;
      readonly to: Uint8Array;
    };

export interface FamilySpec {
  readonly name: string;
  /** `bulk` takes nearly all bytes written; `large` has few but big values. */
  readonly workload: "small" | "large" | "bulk";
}

/** What is returned belongs to the caller. Damage is an error, never an absent value. */
export interface ByteReader {
  get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]>;
  /** Rows in ascending order of their keys' bytes, in pages that are never empty. */
  scan(family: string, range?: KeyRange): AsyncIterable<Row[]>;
}

/** The data as of one moment. */
export interface Snapshot extends ByteReader {
  release(): void;
}

/** A store of bytes in named families. Nothing above it knows which kind it has. */
export interface Backend extends ByteReader {
  /** Whether what is synced outlives the process. */
  readonly persistent: boolean;
  /**
   * Applies the operations in order, all or none, after every earlier write. The caller leaves the
   * buffers alone until it resolves. Once a write or a sync has failed, all later ones do.
   */
  write(operations: readonly Operation[]): Promise<void>;
  /** Makes every write that has resolved survive a power cut. Later writes may run meanwhile. */
  sync(): Promise<void>;
  snapshot(): Snapshot;
  /** An estimate. */
  sizeBytes(family: string): Promise<number>;
  /** Returns the space of deleted rows. */
  compact(family: string): Promise<void>;
  close(): Promise<void>;
}
