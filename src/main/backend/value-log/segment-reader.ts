import { toHex } from "../../../shared/bytes.js";
import { crc32c, joinCrcs } from "../../../shared/crc.js";
import { asVerityError, hasCode, present, VerityError } from "../../../shared/errors.js";
import type { Placer } from "../backend.js";
import { copyToPieces } from "../scatter.js";
import { decodePointer, isPointer, type Pointer } from "./format.js";
import type { SegmentFiles } from "./segment-files.js";

/** A row as RocksDB holds it: the value itself, or a pointer. */
export interface StoredRow {
  readonly key: Uint8Array;
  readonly value: Buffer | undefined;
}

export interface ReaderParts {
  readonly family: string;
  readonly files: SegmentFiles;
  /** How far a segment may be read, which is 0 for one that the database does not know. */
  committedBytes(segment: number): number;
  /** Throws `DATABASE_CHANGED` if a writer in another process has removed the segment. */
  requireCurrent(segment: number): Promise<void>;
}

interface Wanted extends Pointer {
  readonly index: number;
  readonly key: Uint8Array;
  readonly pieces: readonly Buffer[];
}

/** Values this close together are fetched in one read, and the bytes between them go here. */
const GAP = Buffer.allocUnsafeSlow(16_384);

/** Follows pointers, and checks every value against the checksum in its pointer. */
export class SegmentReader {
  readonly #parts: ReaderParts;

  constructor(parts: ReaderParts) {
    this.#parts = parts;
  }

  /** The values of these rows. */
  async resolve(rows: readonly StoredRow[]): Promise<(Buffer | undefined)[]> {
    const values = rows.map(({ value }) => value);
    await this.#follow(rows, (index, length) => {
      values[index] = Buffer.allocUnsafe(length);
      return [values[index]];
    });
    return values;
  }

  /** As `ByteReader.scatter`. */
  async scatter(rows: readonly StoredRow[], place: Placer): Promise<(number[] | undefined)[]> {
    const crcs = await this.#follow(rows, place);
    return rows.map(
      ({ value }, index) =>
        crcs.get(index) ?? (value && copyToPieces(value, place(index, value.length))),
    );
  }

  /** Reads the values that lie in segments, and returns the CRCs of their pieces by row. */
  async #follow(rows: readonly StoredRow[], place: Placer): Promise<Map<number, number[]>> {
    const runs: Wanted[][] = [];
    rows.forEach(({ key, value }, index) => {
      if (!value || !isPointer(value)) return;
      const pointer = this.#pointerOf(key, value);
      const wanted = { ...pointer, index, key, pieces: place(index, pointer.length) };
      const last = runs.at(-1)?.at(-1);
      const gap = last?.segment === wanted.segment ? wanted.at - last.at - last.length : -1;
      if (gap >= 0 && gap <= GAP.length) runs.at(-1)?.push(wanted);
      else runs.push([wanted]);
    });
    return new Map((await Promise.all(runs.map((run) => this.#readRun(run)))).flat());
  }

  #pointerOf(key: Uint8Array, stored: Buffer): Pointer {
    const pointer = decodePointer(stored);
    if (!pointer) throw this.#damage(key, "the pointer is malformed");
    if (pointer.at + pointer.length <= this.#parts.committedBytes(pointer.segment)) return pointer;
    const path = this.#parts.files.pathOf(pointer.segment);
    throw this.#damage(key, `it points past what was committed to ${path}`);
  }

  async #readRun(run: readonly Wanted[]): Promise<[index: number, crcs: number[]][]> {
    const { files, requireCurrent } = this.#parts;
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
    return run.map(({ index, key, at, length, crc, pieces }) => {
      if (at + length > start + bytesRead) throw this.#damage(key, `${path} is cut short`);
      const crcs = pieces.map((piece) => crc32c(piece));
      const whole = pieces.reduce(
        (sum, piece, nth) => joinCrcs(sum, crcs[nth] ?? 0, piece.length),
        0,
      );
      if (whole === crc) return [index, crcs];
      throw this.#damage(key, `the ${length} bytes at ${at} of ${path} fail their checksum`);
    });
  }

  #damage(key: Uint8Array, problem: string): VerityError {
    const place = { table: this.#parts.family, key: toHex(key) };
    return new VerityError("DATABASE_CORRUPT", `${place.table}[${place.key}]: ${problem}`, place);
  }
}
