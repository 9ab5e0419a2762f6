import type { BlockRef } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import { EMPTY_AGGREGATE, signedBlockStart } from "../../../../shared/ssz/block-bytes.js";
import { packValues } from "../../../../shared/tasks/stored-proofs.js";
import { plainChunkBytes } from "../../../../shared/wire/uncompressed-frames.js";
import type { SharedRead } from "../../backend/backend.js";
import type { PooledBuffer } from "../../pool/buffer-pool.js";
import { tables } from "../../store/schema.js";
import { missingRow } from "../../store/tables.js";
import { type BlockRows, readBlockRows } from "./block-rows.js";
import type { CommitSnapshot } from "./commit-snapshot.js";
import type { SharedReadDeps } from "./shared-proofs.js";

/** Response chunks that lie end to end in shared memory. Whoever gets them must release `buffer`. */
export interface ChunkPage {
  readonly buffer: PooledBuffer;
  readonly chunks: readonly Buffer[];
}

export interface ChunkOptions {
  /** Which blocks are sent with an empty proof, if they have none. Genesis is an anchor. */
  readonly emptyProofs: "none" | "anchors" | "all";
  readonly bypassesCache: boolean;
}

/** Has the backend read a page's proofs, and a worker frame them and work out their checksums. */
class PageBuilder implements SharedRead {
  readonly bypassesCache: boolean;
  page: ChunkPage | undefined;
  proofMemory: PooledBuffer | undefined;
  readonly #deps: SharedReadDeps;
  readonly #blocks: readonly BlockRows[];
  /** Whether a block without a stored proof is sent with an empty one. */
  readonly #allowsEmptyProof: (block: BlockRef) => boolean;

  constructor(
    deps: SharedReadDeps,
    blocks: readonly BlockRows[],
    allowsEmptyProof: (block: BlockRef) => boolean,
    bypassesCache: boolean,
  ) {
    this.#deps = deps;
    this.#blocks = blocks;
    this.#allowsEmptyProof = allowsEmptyProof;
    this.bypassesCache = bypassesCache;
  }

  allocate(sizeBytes: number): Buffer {
    this.proofMemory = this.#deps.buffers.take(sizeBytes);
    return this.proofMemory.bytes;
  }

  async checksums(values: readonly (Buffer | undefined)[]): Promise<(number | undefined)[]> {
    const memory = present(this.proofMemory, "the proofs' memory").bytes;
    const sent = this.#blocks.flatMap((block, index) => {
      const start = signedBlockStart(block.header, block.body);
      const proof = values[index];
      if (proof) return { index, start, proof };
      if (!this.#allowsEmptyProof(block)) return [];
      return {
        index,
        start: Buffer.concat([start, EMPTY_AGGREGATE]),
        proof: memory.subarray(0, 0),
      };
    });
    const sizes = sent.map(({ start, proof }) => plainChunkBytes(start.length + proof.length));
    const buffer = this.#deps.buffers.take(sizes.reduce((sum, size) => sum + size, 0));
    let end = 0;
    const chunks = sizes.map((size) => {
      end += size;
      return buffer.bytes.subarray(end - size, end);
    });
    this.page = { buffer, chunks };
    const task = {
      target: buffer.bytes.buffer as SharedArrayBuffer,
      starts: Buffer.concat(sent.map(({ start }) => start)),
      startBytes: sent.map(({ start }) => start.length),
      proofs: packValues(
        memory,
        sent.map(({ proof }) => proof),
      ),
    };
    const crcs = await this.#deps.pool.run("frameBlocks", task, "background");
    const byIndex: (number | undefined)[] = [];
    for (const [at, { index }] of sent.entries()) byIndex[index] = crcs[at];
    return byIndex;
  }
}

/** The response chunk of each block that has a proof. */
export async function readChunks(
  deps: SharedReadDeps,
  commit: CommitSnapshot,
  wanted: readonly BlockRef[],
  { emptyProofs, bypassesCache }: ChunkOptions,
): Promise<ChunkPage> {
  const { reader, history } = commit;
  // An anchor that was given as a state alone has no block to send.
  const withBodies = wanted.filter((block) => history.mustHaveBody(block));
  const blocks = await readBlockRows(reader, withBodies);
  const isAnchor = (block: BlockRef): boolean =>
    history.isAnchorAt(block.slot) && history.leadsToCheckpoint(block);
  const allowsEmptyProof = (block: BlockRef): boolean => {
    if (history.mustHaveProof(block)) throw missingRow(tables.proofs, block);
    if (emptyProofs === "anchors") return block.slot === 0 || isAnchor(block);
    return emptyProofs === "all";
  };
  const builder = new PageBuilder(deps, blocks, allowsEmptyProof, bypassesCache);
  try {
    await reader.getShared(tables.proofs, blocks, builder);
    return present(builder.page, "the page");
  } catch (error) {
    builder.page?.buffer.release();
    throw error;
  } finally {
    builder.proofMemory?.release();
  }
}
