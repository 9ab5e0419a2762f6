import type { Database } from "lmdb";
import { VerityError } from "../../errors.js";
import {
  decodeRecord,
  encodeRecord,
  packChanges,
  type UndoEntry,
  type UndoExtent,
  type UndoRecord,
  unpackChanges,
} from "./undo-record.js";

/** Records are kept whatever finality says, since that can move back. */
const MAX_RECORDS = 2048;

const keyOf = (index: number): Buffer => Buffer.from(`undo/${String(index).padStart(12, "0")}`);

/** The undo records of a store, oldest first. Whoever changes them stores `extent` too. */
export class UndoLog {
  readonly #rows: Database<Buffer, Buffer>;
  #first: number;
  #count: number;
  #bytes: number;

  constructor(rows: Database<Buffer, Buffer>, extent: UndoExtent | undefined) {
    this.#rows = rows;
    this.#first = extent?.first ?? 0;
    this.#count = extent?.count ?? 0;
    this.#bytes = extent?.bytes ?? 0;
  }

  get extent(): UndoExtent | undefined {
    if (this.#count === 0) return undefined;
    return { first: this.#first, count: this.#count, bytes: this.#bytes };
  }

  /** The newest record is at depth 1. */
  at(depth: number): UndoRecord {
    const index = this.#first + this.#count - depth;
    const record = decodeRecord(this.#row(index));
    if (record) return record;
    throw new VerityError("DATABASE_CORRUPT", `undo record ${index} does not match its checksum`);
  }

  add({ before, hasInit = false, replaced }: UndoEntry): void {
    if (before) {
      this.#push({ before, hasInit, replaced });
    } else if (this.#count > 0) {
      const last = this.pop();
      // Of two values that a key had, the older is the one to go back to.
      const both = new Map([...unpackChanges(replaced), ...unpackChanges(last.replaced)]);
      this.#push({ ...last, hasInit: hasInit || last.hasInit, replaced: packChanges(both) });
    }
  }

  /** Drops the oldest records. The newest is kept even if it is larger, as the quota bounds it. */
  trim(maxBytes: number): void {
    while (this.#count > MAX_RECORDS || (this.#count > 1 && this.#bytes > maxBytes))
      this.#remove(this.#first++);
  }

  pop(): UndoRecord {
    const record = this.at(1);
    this.#remove(this.#first + this.#count - 1);
    return record;
  }

  clear(): void {
    while (this.#count > 0) this.#remove(this.#first++);
  }

  verify(): void {
    for (let depth = this.#count; depth > 0; depth--) this.at(depth);
  }

  #push(record: UndoRecord): void {
    const row = encodeRecord(record);
    this.#rows.putSync(keyOf(this.#first + this.#count++), row);
    this.#bytes += row.length;
  }

  #remove(index: number): void {
    this.#bytes -= this.#row(index).length;
    this.#count--;
    this.#rows.removeSync(keyOf(index));
  }

  #row(index: number): Buffer {
    const row = this.#rows.getBinary(keyOf(index));
    if (row) return row;
    throw new VerityError("DATABASE_CORRUPT", `undo record ${index} is missing`);
  }
}
