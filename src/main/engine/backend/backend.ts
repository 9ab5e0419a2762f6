import { copyInto, toHex } from "../../../shared/bytes.js";
import { VerityError } from "../../../shared/errors.js";

/** Keys from `from` up to, but not including, `to`. A missing end is open. */
export interface KeyRange {
  readonly from?: Uint8Array;
  readonly to?: Uint8Array;
}

export interface ScanRange extends KeyRange {
  /** The caller will not look at the values, so a backend may leave them unread. */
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

/** Memory of the caller's that values are read into. Each list has an entry for each key. */
export interface ScatterTarget {
  /** Takes the length of each value that is stored, and gives the pieces that it goes to. */
  place(lengths: readonly (number | undefined)[]): readonly (readonly Buffer[] | undefined)[];
  /** Called once the values are in place. Gives the CRC-32C of each, which any thread may work out. */
  checksums(): Promise<readonly (number | undefined)[]>;
}

/** Reads bytes, which then belong to the caller. Damaged data is an error, never an absent value. */
export interface ByteReader {
  get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]>;
  /** Rows in ascending order of their keys' bytes, in pages that are never empty. */
  scan(family: string, range?: ScanRange): AsyncIterable<Row[]>;
  /** Like `get`, but reads straight into the caller's memory, and never writes there after it settles. */
  scatter?(family: string, keys: readonly Uint8Array[], target: ScatterTarget): Promise<void>;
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

/** Copies a value into the pieces that stand for it. */
export function copyToPieces(value: Buffer, pieces: readonly Buffer[]): void {
  let at = 0;
  for (const piece of pieces) {
    copyInto(piece, 0, value.subarray(at, at + piece.length));
    at += piece.length;
  }
}

/** `ByteReader.scatter`, for any reader. */
export async function scatter(
  reader: ByteReader,
  family: string,
  keys: readonly Uint8Array[],
  target: ScatterTarget,
): Promise<void> {
  if (reader.scatter) return reader.scatter(family, keys, target);
  const values = await reader.get(family, keys);
  const pieces = target.place(values.map((value) => value?.length));
  for (const [index, value] of values.entries())
    if (value) copyToPieces(value, pieces[index] ?? []);
  await target.checksums();
}
