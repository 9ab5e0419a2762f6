// RocksDB takes a record that it cannot measure for a write torn by a crash, and silently drops it
// and what follows. This walks the same records first, to tell damage from a tear.
import { open } from "node:fs/promises";
import { VerityError } from "../../../shared/errors.js";
import { maskedCrc } from "../../../shared/wire/frames.js";

/** No record crosses the end of a block. A longer batch is split into several. */
const BLOCK_BYTES = 32_768;
const BLOCKS_PER_READ = 32;
/** A header is the checksum of the type and the payload, the payload's length, and the type. */
const LENGTH_AT = 4;
const TYPE_AT = 6;
const HEADER_BYTES = 7;
const TYPES = { whole: 1, first: 2, middle: 3, last: 4 } as const;
/** A batch starts with its first sequence number and its count of operations. */
const BATCH_HEADER_BYTES = 12;

/** The sequence numbers mean something in a write-ahead log only, not in a manifest. */
export interface LogExtent {
  readonly firstSequence: bigint | undefined;
  /** Set if the file ends inside a batch: where the next one starts if this one never counted. */
  readonly tornAtSequence: bigint | undefined;
}

const isType = (type: number): boolean => type >= TYPES.whole && type <= TYPES.last;
const isZero = (bytes: Buffer): boolean => bytes.every((byte) => byte === 0);

/** Whether a record that claims more bytes than there are passes its checksum with fewer. */
function isWholeWhenShorter(record: Buffer): boolean {
  for (let end = HEADER_BYTES; end <= record.length; end++) {
    const mayEndHere = isType(record[end + TYPE_AT] ?? TYPES.whole);
    if (mayEndHere && maskedCrc(record.subarray(TYPE_AT, end)) === record.readUInt32LE(0))
      return true;
  }
  return false;
}

class RecordWalk {
  readonly #path: string;
  #blockAt = 0;
  /** Where zeros began in place of a header. A crash can leave them, but only up to the end. */
  #zerosAt: number | undefined;
  #isInsideBatch = false;
  #firstSequence: bigint | undefined;
  #nextSequence: bigint | undefined;
  #batchEndSequence: bigint | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  get extent(): LogExtent {
    const isTorn = this.#isInsideBatch || this.#zerosAt !== undefined;
    return {
      firstSequence: this.#firstSequence,
      tornAtSequence: isTorn ? this.#nextSequence : undefined,
    };
  }

  addBlock(block: Buffer): void {
    let at = 0;
    while (this.#zerosAt === undefined && at < block.length && at + HEADER_BYTES <= BLOCK_BYTES)
      at += this.#addRecord(block.subarray(at), at);
    if (this.#zerosAt !== undefined && !isZero(block.subarray(at)))
      throw this.#damage(this.#zerosAt, "is zeroed, but data follows it");
    this.#blockAt += block.length;
  }

  /** Takes the rest of a block, and returns how much of it the record covers. */
  #addRecord(rest: Buffer, atInBlock: number): number {
    const at = this.#blockAt + atInBlock;
    if (rest.length < HEADER_BYTES) {
      this.#isInsideBatch = true;
      return rest.length;
    }
    const type = rest.readUInt8(TYPE_AT);
    const size = HEADER_BYTES + rest.readUInt16LE(LENGTH_AT);
    if (type === 0 && isZero(rest.subarray(0, HEADER_BYTES))) {
      this.#zerosAt = at;
      return HEADER_BYTES;
    }
    if (!isType(type)) throw this.#damage(at, "has an unknown type");
    const isCutShort = size > rest.length;
    if (atInBlock + size > BLOCK_BYTES || (isCutShort && isWholeWhenShorter(rest)))
      throw this.#damage(at, "has a wrong length");
    if (type === TYPES.whole || type === TYPES.first)
      this.#startBatch(rest.subarray(HEADER_BYTES, size));
    this.#isInsideBatch = isCutShort || type === TYPES.first || type === TYPES.middle;
    if (!this.#isInsideBatch) this.#nextSequence = this.#batchEndSequence;
    return size;
  }

  #startBatch(payload: Buffer): void {
    this.#batchEndSequence = undefined;
    if (payload.length < BATCH_HEADER_BYTES) return;
    this.#nextSequence = payload.readBigUInt64LE(0);
    this.#firstSequence ??= this.#nextSequence;
    this.#batchEndSequence = this.#nextSequence + BigInt(payload.readUInt32LE(8));
  }

  #damage(at: number, problem: string): VerityError {
    return new VerityError(
      "DATABASE_CORRUPT",
      `${this.#path}: the record at byte ${at} ${problem}`,
    );
  }
}

/** Checks the record headers of a log or a manifest. RocksDB checks the payloads itself. */
export async function checkRecords(path: string): Promise<LogExtent> {
  const walk = new RecordWalk(path);
  const buffer = Buffer.allocUnsafe(BLOCKS_PER_READ * BLOCK_BYTES);
  const file = await open(path, "r");
  try {
    // A short read is the end, even if a writer has appended more since.
    for (let filled = buffer.length; filled === buffer.length; ) {
      filled = (await file.read(buffer, 0, buffer.length, null)).bytesRead;
      for (let at = 0; at < filled; at += BLOCK_BYTES)
        walk.addBlock(buffer.subarray(at, Math.min(filled, at + BLOCK_BYTES)));
    }
  } finally {
    await file.close();
  }
  return walk.extent;
}
