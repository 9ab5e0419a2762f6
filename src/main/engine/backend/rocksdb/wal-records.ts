// RocksDB takes a record that it cannot measure for a write torn by a crash, and silently drops it
// and what follows. This walks the same records first, to find how far a file is whole.
import { open } from "node:fs/promises";
import { ignoreCode } from "../../../../shared/errors.js";
import { maskedCrc } from "../../../../shared/wire/frames.js";

/** No record crosses the end of a block. A longer entry is split into several. */
const BLOCK_BYTES = 32_768;
const BLOCKS_PER_READ = 32;
/** A header is the checksum of the type and the payload, the payload's length, and the type. */
const LENGTH_AT = 4;
const TYPE_AT = 6;
const HEADER_BYTES = 7;
const TYPES = { whole: 1, first: 2, middle: 3, last: 4 } as const;

/** Takes each entry whose records are whole, and says what is wrong with it, if anything. */
export type EntryCheck = (entry: Buffer) => string | undefined;

export interface RecordsFound {
  /** The end of the last entry that is whole, with all before it. */
  readonly wholeBytes: number;
  /** Whether more follows, be it a torn entry, zeros or damage. */
  readonly hasTail: boolean;
  /**
   * Whether the tail is more than the start of an entry. RocksDB passes over such a start, and a
   * reader must leave it, since a running writer may be about to finish the entry.
   */
  readonly mustBeCut: boolean;
  /** Describes the damage in the tail, or is absent if an interrupted write explains it. */
  readonly damage: string | undefined;
}

const isType = (type: number): boolean => type >= TYPES.whole && type <= TYPES.last;
const isZero = (bytes: Buffer): boolean => bytes.every((byte) => byte === 0);
const passesChecksum = (record: Buffer, end: number): boolean =>
  maskedCrc(record.subarray(TYPE_AT, end)) === record.readUInt32LE(0);

/** Whether a record that claims more bytes than there are passes its checksum with fewer. */
function isWholeWhenShorter(record: Buffer): boolean {
  for (let end = HEADER_BYTES; end <= record.length; end++)
    if (isType(record[end + TYPE_AT] ?? TYPES.whole) && passesChecksum(record, end)) return true;
  return false;
}

class RecordWalk implements RecordsFound {
  wholeBytes = 0;
  hasTail = false;
  damage: string | undefined;
  readonly #onEntry: EntryCheck;
  #blockAt = 0;
  /** Where zeros began in place of a header. A crash can leave them, but only up to the end. */
  #zerosAt: number | undefined;
  /** The payloads of an entry whose last record has not been read. */
  #parts: Buffer[] = [];

  constructor(onEntry: EntryCheck) {
    this.#onEntry = onEntry;
  }

  get mustBeCut(): boolean {
    return this.damage !== undefined || this.#zerosAt !== undefined;
  }

  addBlock(block: Buffer): void {
    let at = 0;
    while (
      !this.damage &&
      this.#zerosAt === undefined &&
      at < block.length &&
      at + HEADER_BYTES <= BLOCK_BYTES
    )
      at += this.#addRecord(block.subarray(at), at);
    if (this.#zerosAt !== undefined && !isZero(block.subarray(at)))
      this.#noteDamage(this.#zerosAt, "is zeroed, but data follows it");
    this.#blockAt += block.length;
  }

  /** Takes the rest of a block, and returns how much of it the record covers. */
  #addRecord(rest: Buffer, atInBlock: number): number {
    const at = this.#blockAt + atInBlock;
    this.hasTail = true;
    if (rest.length < HEADER_BYTES) return rest.length;
    const type = rest.readUInt8(TYPE_AT);
    const size = HEADER_BYTES + rest.readUInt16LE(LENGTH_AT);
    const starts = type === TYPES.whole || type === TYPES.first;
    if (isZero(rest.subarray(0, HEADER_BYTES))) this.#zerosAt = at;
    else if (!isType(type)) this.#noteDamage(at, "has an unknown type");
    else if (atInBlock + size > BLOCK_BYTES || (size > rest.length && isWholeWhenShorter(rest)))
      this.#noteDamage(at, "has a wrong length");
    else if (size > rest.length) return size;
    else if (!passesChecksum(rest, size)) this.#noteDamage(at, "fails its checksum");
    else if (starts === this.#parts.length > 0) this.#noteDamage(at, "is out of order");
    else this.#addPayload(rest.subarray(HEADER_BYTES, size), type, at + size);
    return size;
  }

  #addPayload(payload: Buffer, type: number, end: number): void {
    if (type === TYPES.first || type === TYPES.middle) {
      // The next read overwrites the payload.
      this.#parts.push(Buffer.from(payload));
      return;
    }
    const entry = type === TYPES.whole ? payload : Buffer.concat([...this.#parts, payload]);
    const problem = this.#onEntry(entry);
    this.#parts = [];
    if (problem) {
      this.#noteDamage(this.wholeBytes, problem);
      return;
    }
    this.wholeBytes = end;
    this.hasTail = false;
  }

  #noteDamage(at: number, problem: string): void {
    this.damage ??= `the record at byte ${at} ${problem}`;
  }
}

async function walkFile(path: string, onEntry: EntryCheck): Promise<RecordsFound> {
  const walk = new RecordWalk(onEntry);
  const buffer = Buffer.allocUnsafe(BLOCKS_PER_READ * BLOCK_BYTES);
  const file = await open(path, "r");
  try {
    // A short read is the end, even if a writer has appended more since.
    for (let filled = buffer.length; filled === buffer.length && !walk.damage; ) {
      filled = (await file.read(buffer, 0, buffer.length, null)).bytesRead;
      for (let at = 0; at < filled; at += BLOCK_BYTES)
        walk.addBlock(buffer.subarray(at, Math.min(filled, at + BLOCK_BYTES)));
    }
  } finally {
    await file.close();
  }
  const { wholeBytes, hasTail, mustBeCut, damage } = walk;
  return { wholeBytes, hasTail, mustBeCut, damage };
}

/**
 * Walks a log or a manifest up to its first fault. It gives nothing if a running writer has deleted
 * the file; if that was needed, RocksDB's open fails.
 */
export function walkRecords(path: string, onEntry: EntryCheck): Promise<RecordsFound | undefined> {
  return walkFile(path, onEntry).catch(ignoreCode("ENOENT"));
}
