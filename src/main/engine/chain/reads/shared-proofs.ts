import { forEachAhead } from "../../../../shared/async/promises.js";
import type { BlockRef } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import { pagesOf } from "../../../../shared/lists.js";
import { packValues } from "../../../../shared/tasks/stored-proofs.js";
import type { SharedRead } from "../../backend/backend.js";
import type { BufferPool, PooledBuffer } from "../../pool/buffer-pool.js";
import type { WorkerPool } from "../../pool/worker-pool.js";
import { tables } from "../../store/schema.js";
import { missingRow, type TableReader } from "../../store/tables.js";

export interface SharedReadDeps {
  readonly pool: WorkerPool;
  readonly buffers: BufferPool;
}

/** A pass over many proofs reads this many at a time, about 12 MB. */
export const BULK_PAGE_BLOCKS = 64;
/** The disk then has work while a worker checks other rows before the checksums. */
const PAGES_AHEAD = 8;

/** A proof in shared memory, checked against its stored checksum. */
export interface SharedProof {
  readonly block: BlockRef;
  readonly aggregate: Buffer;
  readonly crc: number;
}

/** Reads proofs that must be stored past the page cache. They are valid until `use` settles. */
async function withProofs(
  { pool, buffers }: SharedReadDeps,
  reader: TableReader,
  blocks: readonly BlockRef[],
  use: (proofs: readonly SharedProof[]) => Promise<void>,
): Promise<void> {
  let buffer: PooledBuffer | undefined;
  let crcs: number[] = [];
  const read: SharedRead = {
    bypassesCache: true,
    allocate(sizeBytes) {
      buffer = buffers.take(sizeBytes);
      return buffer.bytes;
    },
    async checksums(values) {
      const lost = blocks.find((_, at) => !values[at]);
      if (lost) throw missingRow(tables.proofs, lost);
      const task = packValues(present(buffer, "the proofs' memory").bytes, values as Buffer[]);
      crcs = await pool.run("checksums", task, "background");
      return crcs;
    },
  };
  try {
    const aggregates = await reader.getShared(tables.proofs, blocks, read);
    await use(
      blocks.map((block, at) => ({
        block,
        aggregate: present(aggregates[at], "a proof"),
        crc: present(crcs[at], "its checksum"),
      })),
    );
  } finally {
    buffer?.release();
  }
}

/** Passes every stored proof to `use`, in pages of which several are under way at once. */
export async function forEachProofPage(
  deps: SharedReadDeps,
  reader: TableReader,
  use: (proofs: readonly SharedProof[]) => Promise<void>,
): Promise<void> {
  async function* pages(): AsyncGenerator<BlockRef[]> {
    for await (const keys of reader.scanKeys(tables.proofs)) yield* pagesOf(keys, BULK_PAGE_BLOCKS);
  }
  await forEachAhead(pages(), PAGES_AHEAD, (blocks) => withProofs(deps, reader, blocks, use));
}
