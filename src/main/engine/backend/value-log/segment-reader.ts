import { asVerityError, hasCode, present, type VerityError } from "../../../../shared/errors.js";
import { pageEnd, pageStart } from "../../../../shared/threads/shared-memory.js";
import { crc32c } from "../../../../shared/wire/crc.js";
import { copyValues, corruptRow, type SharedRead, totalBytes } from "../backend.js";
import { decodePointer, isPointer, type Pointer } from "./encoding.js";
import type { SegmentFiles } from "./segment-files.js";

/** A row as RocksDB holds it: the value itself, or a pointer. */
export interface StoredRow {
  readonly key: Uint8Array;
  readonly value: Buffer | undefined;
}

export interface ReaderDeps {
  readonly family: string;
  readonly files: SegmentFiles;
  /** How far a segment may be read, which is 0 for one that the database does not know. */
  committedBytes(segment: number): number;
  /** Throws `DATABASE_CHANGED` if a writer in another process has removed the segment. */
  requireCurrent(segment: number): Promise<void>;
}

/** A value that lies in a segment. `index` is that of its row. */
interface Wanted extends Pointer {
  readonly key: Uint8Array;
  readonly index: number;
}

/** Whole pages of a segment that one read fetches, with the values in them. */
interface Run {
  readonly segment: number;
  readonly start: number;
  end: number;
  readonly values: Wanted[];
}

/** Values this close together are fetched in one read. */
const MAX_GAP_BYTES = 16_384;

function runsOf(wanted: readonly Wanted[]): Run[] {
  const runs: Run[] = [];
  for (const value of wanted) {
    const { segment, at, length } = value;
    const last = runs.at(-1);
    if (last?.segment === segment && at >= last.start && at <= last.end + MAX_GAP_BYTES) {
      last.end = Math.max(last.end, pageEnd(at + length));
      last.values.push(value);
    } else {
      runs.push({ segment, start: pageStart(at), end: pageEnd(at + length), values: [value] });
    }
  }
  return runs;
}

const sizeOf = (runs: readonly Run[]): number =>
  runs.reduce((sum, { start, end }) => sum + end - start, 0);

/** Follows pointers, and checks every value against the checksum in its pointer. */
export class SegmentReader {
  readonly #deps: ReaderDeps;

  constructor(deps: ReaderDeps) {
    this.#deps = deps;
  }

  /** The values of these rows. */
  async resolve(rows: readonly StoredRow[]): Promise<(Buffer | undefined)[]> {
    const wanted = this.#wantedOf(rows);
    const runs = runsOf(wanted);
    const values = rows.map(({ value }) => value);
    await this.#readRuns(runs, Buffer.allocUnsafe(sizeOf(runs)), false, values);
    for (const value of wanted)
      this.#check(value, crc32c(present(values[value.index], "the value")));
    return values;
  }

  /** As `ByteReader.getShared`. */
  async resolveShared(
    rows: readonly StoredRow[],
    read: SharedRead,
  ): Promise<(Buffer | undefined)[]> {
    const wanted = this.#wantedOf(rows);
    const runs = runsOf(wanted);
    const inline = rows.map(({ value }) => (value && !isPointer(value) ? value : undefined));
    const memory = read.allocate(sizeOf(runs) + totalBytes(inline));
    const values = copyValues(inline, memory.subarray(sizeOf(runs)));
    await this.#readRuns(runs, memory, read.bypassesCache, values);
    const crcs = await read.checksums(values);
    for (const value of wanted) this.#check(value, crcs[value.index]);
    return values;
  }

  #wantedOf(rows: readonly StoredRow[]): Wanted[] {
    return rows.flatMap(({ key, value }, index) => {
      if (!value || !isPointer(value)) return [];
      const { segment, at, length, crc } = this.#pointerOf(key, value);
      return { segment, at, length, crc, key, index };
    });
  }

  /** Reads the runs to the start of `memory`, and puts a view of each value in `values`. */
  async #readRuns(
    runs: readonly Run[],
    memory: Buffer,
    bypassesCache: boolean,
    values: (Buffer | undefined)[],
  ): Promise<void> {
    let filled = 0;
    const reads = runs.map((run) => {
      const pages = memory.subarray(filled, filled + run.end - run.start);
      filled += pages.length;
      for (const { index, at, length } of run.values)
        values[index] = pages.subarray(at - run.start, at - run.start + length);
      return this.#readRun(run, pages, bypassesCache);
    });
    // A failure waits for the other reads, which would otherwise write to memory that is in use again.
    for (const read of await Promise.allSettled(reads))
      if (read.status === "rejected") throw read.reason;
  }

  #check({ key, segment, at, length, crc }: Wanted, found: number | undefined): void {
    if (found === crc) return;
    const path = this.#deps.files.pathOf(segment);
    throw this.#damage(key, `the ${length} bytes at ${at} of ${path} fail their checksum`);
  }

  #pointerOf(key: Uint8Array, stored: Buffer): Pointer {
    const pointer = decodePointer(stored);
    if (!pointer) throw this.#damage(key, "the pointer is malformed");
    if (pointer.at + pointer.length <= this.#deps.committedBytes(pointer.segment)) return pointer;
    const path = this.#deps.files.pathOf(pointer.segment);
    throw this.#damage(key, `it points past what was committed to ${path}`);
  }

  async #readRun(
    { segment, start, values }: Run,
    pages: Buffer,
    bypassesCache: boolean,
  ): Promise<void> {
    const { files, requireCurrent } = this.#deps;
    const path = files.pathOf(segment);
    const bytesRead = await files
      .read(segment, start, pages, bypassesCache)
      .catch(async (error: unknown) => {
        if (!hasCode(error, "ENOENT"))
          throw asVerityError(error, "IO_ERROR", `cannot read ${path}`);
        await requireCurrent(segment);
        throw this.#damage(present(values[0], "a value").key, `${path} is missing`);
      });
    const cut = values.find(({ at, length }) => at + length > start + bytesRead);
    if (cut) throw this.#damage(cut.key, `${path} is cut short`);
  }

  #damage(key: Uint8Array, problem: string): VerityError {
    return corruptRow(this.#deps.family, key, problem);
  }
}
