// A page that was never written may show older records, whose checksums pass. So each batch must
// also be well formed, and continue the sequence numbers of the one before.
import { readVarint } from "../../../../shared/wire/varint.js";
import { type RecordsFound, walkRecords } from "./wal-records.js";

/** A batch starts with its first sequence number and its count of operations. */
const COUNT_AT = 8;
const HEADER_BYTES = 12;

/** The operations that the backend writes, by their tags in RocksDB's `WriteBatch`. */
const OPERATIONS = new Map([
  [0x0, { hasFamily: false, strings: 1 }],
  [0x1, { hasFamily: false, strings: 2 }],
  [0x4, { hasFamily: true, strings: 1 }],
  [0x5, { hasFamily: true, strings: 2 }],
  [0xe, { hasFamily: true, strings: 2 }],
  [0xf, { hasFamily: false, strings: 2 }],
]);

export interface BatchesFound extends RecordsFound {
  /** The first sequence number of the log, and the one after its last. Absent if it has no batch. */
  readonly first: bigint | undefined;
  readonly next: bigint | undefined;
}

/** Where the operation that starts at `start` ends, or past the batch if none does. */
function endOfOperation(batch: Buffer, start: number): number {
  const operation = OPERATIONS.get(batch.readUInt8(start));
  let at = operation?.hasFamily ? readVarint(batch, start + 1)?.end : start + 1;
  for (let left = operation?.strings ?? 0; left > 0 && at !== undefined; left--) {
    const length = readVarint(batch, at);
    at = length && length.end + Number(length.value);
  }
  return operation && at !== undefined ? at : Number.POSITIVE_INFINITY;
}

function isWellFormed(batch: Buffer): boolean {
  let at = HEADER_BYTES;
  let count = 0;
  try {
    for (; at < batch.length; count++) at = endOfOperation(batch, at);
  } catch {
    // A varint was too long.
    return false;
  }
  return at === batch.length && count === batch.readUInt32LE(COUNT_AT);
}

/** Walks a log up to its first fault. All its sequence numbers must lie above `flushedSequence`. */
export async function walkBatches(
  path: string,
  flushedSequence: number,
): Promise<BatchesFound | undefined> {
  let first: bigint | undefined;
  let next: bigint | undefined;
  const found = await walkRecords(path, (batch) => {
    if (!isWellFormed(batch)) return "is not a batch";
    const sequence = batch.readBigUInt64LE(0);
    if (sequence <= flushedSequence) return "is older than the tables";
    if (next !== undefined && sequence !== next) return "does not follow the batch before it";
    first ??= sequence;
    next = sequence + BigInt(batch.readUInt32LE(COUNT_AT));
    return undefined;
  });
  return found && { ...found, first, next };
}
