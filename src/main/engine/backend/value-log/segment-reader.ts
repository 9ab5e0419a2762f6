import { asVerityError, hasCode, present, type VerityError } from "../../../../shared/errors.js";
import { crc32c } from "../../../../shared/wire/crc.js";
import { copyToPieces, corruptRow, type ScatterTarget } from "../backend.js";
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

interface KeyedPointer extends Pointer {
  readonly key: Uint8Array;
}

interface Wanted extends KeyedPointer {
  readonly index: number;
  readonly pieces: readonly Buffer[];
}

/** Values this close together are fetched in one read, and the bytes between them go here. */
const GAP = Buffer.allocUnsafeSlow(16_384);

/** Follows pointers, and checks every value against the checksum in its pointer. */
export class SegmentReader {
  readonly #deps: ReaderDeps;

  constructor(deps: ReaderDeps) {
    this.#deps = deps;
  }

  /** The values of these rows. */
  async resolve(rows: readonly StoredRow[]): Promise<(Buffer | undefined)[]> {
    const values = rows.map(({ value }) => value);
    const wanted = this.#pointersOf(rows).flatMap((pointer, index) => {
      if (!pointer) return [];
      values[index] = Buffer.allocUnsafe(pointer.length);
      return { ...pointer, index, pieces: [values[index]] };
    });
    await this.#readAll(wanted);
    for (const value of wanted) this.#check(value, crc32c(present(value.pieces[0], "the value")));
    return values;
  }

  /** As `ByteReader.scatter`. */
  async scatter(rows: readonly StoredRow[], target: ScatterTarget): Promise<void> {
    const pointers = this.#pointersOf(rows);
    const places = target.place(rows.map(({ value }, at) => (pointers[at] ?? value)?.length));
    const wanted: Wanted[] = [];
    for (const [index, { value }] of rows.entries()) {
      const pointer = pointers[index];
      const pieces = places[index] ?? [];
      if (pointer) wanted.push({ ...pointer, index, pieces });
      else if (value) copyToPieces(value, pieces);
    }
    await this.#readAll(wanted);
    const crcs = await target.checksums();
    for (const value of wanted) this.#check(value, crcs[value.index]);
  }

  #pointersOf(rows: readonly StoredRow[]): (KeyedPointer | undefined)[] {
    return rows.map(({ key, value }) =>
      value && isPointer(value) ? { ...this.#pointerOf(key, value), key } : undefined,
    );
  }

  async #readAll(values: readonly Wanted[]): Promise<void> {
    const runs: Wanted[][] = [];
    for (const wanted of values) {
      const last = runs.at(-1)?.at(-1);
      const gap = last?.segment === wanted.segment ? wanted.at - last.at - last.length : -1;
      if (gap >= 0 && gap <= GAP.length) runs.at(-1)?.push(wanted);
      else runs.push([wanted]);
    }
    // A failure waits for the other reads, which would otherwise write to memory that is in use again.
    for (const read of await Promise.allSettled(runs.map((run) => this.#readRun(run))))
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

  async #readRun(run: readonly Wanted[]): Promise<void> {
    const { files, requireCurrent } = this.#deps;
    const { segment, at: start, key } = present(run[0], "a value");
    const path = files.pathOf(segment);
    const targets: Buffer[] = [];
    let end = start;
    for (const { at, length, pieces } of run) {
      if (at > end) targets.push(GAP.subarray(0, at - end));
      targets.push(...pieces);
      end = at + length;
    }
    const bytesRead = await files.read(segment, start, targets).catch(async (error: unknown) => {
      if (!hasCode(error, "ENOENT")) throw asVerityError(error, "IO_ERROR", `cannot read ${path}`);
      await requireCurrent(segment);
      throw this.#damage(key, `${path} is missing`);
    });
    const cut = run.find(({ at, length }) => at + length > start + bytesRead);
    if (cut) throw this.#damage(cut.key, `${path} is cut short`);
  }

  #damage(key: Uint8Array, problem: string): VerityError {
    return corruptRow(this.#deps.family, key, problem);
  }
}
