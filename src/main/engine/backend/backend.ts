import { copyInto, toHex } from "../../../shared/bytes.js";
import { VerityError } from "../../../shared/errors.js";

/** Keys from `from` up to, but not including, `to`. A missing end is open. */
export interface KeyRange {
  readonly from?: Uint8Array;
  readonly to?: Uint8Array;
}

export interface ScanRange extends KeyRange {
  /** The caller will not look at the values, so a backend may leave them out. */
  readonly keysOnly?: boolean;
}

export interface Row {
  readonly key: Buffer;
  readonly value: Buffer;
}

export interface Put {
  readonly type: "put";
  readonly family: string;
  readonly key: Uint8Array;
  readonly value: Uint8Array;
  /** The value's CRC-32C if the caller has it, which spares a pass over a large one. */
  readonly crc?: number;
}

export type Operation =
  | Put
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

/** The rows that a scan holds at a time, by workload. */
export const PAGE_ROWS = { small: 512, bulk: 16, large: 1 } as const;

/** How to read large values without the main thread touching their bytes. */
export interface SharedRead {
  /** For a pass over so many values that they would only push others out of the page cache. */
  readonly bypassesCache: boolean;
  /** Called once. Gives shared memory of at least this size, for all the values. */
  allocate(sizeBytes: number): Buffer;
  /** Called once the values are there. Gives the CRC-32C of each, which any thread may work out. */
  checksums(values: readonly (Buffer | undefined)[]): Promise<readonly (number | undefined)[]>;
}

/** Reads bytes, which then belong to the caller. Damaged data is an error, never an absent value. */
export interface ByteReader {
  get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]>;
  /** Rows in ascending order of their keys' bytes, in pages that are never empty. */
  scan(family: string, range?: ScanRange): AsyncIterable<Row[]>;
  /** Like `get`, but reads straight into the caller's memory, and never writes there after it settles. */
  getShared?(
    family: string,
    keys: readonly Uint8Array[],
    read: SharedRead,
  ): Promise<(Buffer | undefined)[]>;
}

/** A read-only view that later writes do not change. */
export interface Snapshot extends ByteReader {
  release(): void;
}

/** A key-value store of bytes, in named column families. */
export interface Backend extends ByteReader {
  /** Whether what is synced outlives the process. */
  readonly persistent: boolean;
  /**
   * Starts to store the `bulk` values of a later `write` of this same array, which may still grow.
   * Resolves once no value of this call or an earlier one is read any more. A failure shows in the `write`.
   */
  copy?(operations: readonly Operation[]): Promise<void>;
  /**
   * Does the slow part of a later `write` of this same array, invisibly to readers and without
   * delaying other writes.
   */
  prepare?(operations: readonly Operation[]): Promise<void>;
  /**
   * Applies the operations in order, all or none, after every earlier write. The caller leaves the
   * buffers alone until it resolves. Once a write or a sync has failed, all later ones do.
   */
  write(operations: readonly Operation[]): Promise<void>;
  /** Makes every write that has resolved survive a power cut. Later writes may run meanwhile. */
  sync(): Promise<void>;
  snapshot(): Snapshot;
  /** An estimate of the bytes that the family takes. */
  sizeBytes(family: string): Promise<number>;
  /** Returns the space of deleted rows. */
  compact(family: string): Promise<void>;
  close(): Promise<void>;
}

/** `shownKey` is how the message shows the key, by default as hex. */
export function corruptRow(
  table: string,
  key: Uint8Array,
  problem: string,
  shownKey?: string,
): VerityError {
  const place = { table, key: toHex(key) };
  return new VerityError(
    "DATABASE_CORRUPT",
    `${table}[${shownKey ?? place.key}]: ${problem}`,
    place,
  );
}

export const totalBytes = (values: readonly (Uint8Array | undefined)[]): number =>
  values.reduce((sum, value) => sum + (value?.length ?? 0), 0);

/** Copies values to the start of `memory`, end to end, and returns the copies. */
export function copyValues(
  values: readonly (Buffer | undefined)[],
  memory: Buffer,
): (Buffer | undefined)[] {
  let end = 0;
  return values.map((value) => {
    if (!value) return undefined;
    copyInto(memory, end, value);
    end += value.length;
    return memory.subarray(end - value.length, end);
  });
}

/** `ByteReader.getShared`, for any reader. */
export async function getShared(
  reader: ByteReader,
  family: string,
  keys: readonly Uint8Array[],
  read: SharedRead,
): Promise<(Buffer | undefined)[]> {
  if (reader.getShared) return reader.getShared(family, keys, read);
  const stored = await reader.get(family, keys);
  const values = copyValues(stored, read.allocate(totalBytes(stored)));
  await read.checksums(values);
  return values;
}
