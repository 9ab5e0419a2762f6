import type { BlockRef } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import { signedBlockStart } from "../../../../shared/ssz/block-bytes.js";
import { MultiMessageAggregate } from "../../../../shared/ssz/containers.js";
import { placePayload, plainChunkBytes } from "../../../../shared/wire/uncompressed-frames.js";
import { copyToPieces, type ScatterTarget } from "../../backend/backend.js";
import type { BufferPool, PooledBuffer } from "../../pool/buffer-pool.js";
import type { WorkerPool } from "../../pool/worker-pool.js";
import { tables } from "../../store/schema.js";
import { corruption, missingRow } from "../../store/tables.js";
import { type BlockRows, readBlockRows } from "./block-rows.js";
import type { CommitSnapshot } from "./commit-snapshot.js";

export interface ChunkDeps {
  readonly pool: WorkerPool;
  readonly buffers: BufferPool;
}

/** Response chunks that lie end to end in shared memory. Whoever gets them must release `buffer`. */
export interface ChunkPage {
  readonly buffer: PooledBuffer;
  readonly chunks: readonly Buffer[];
}

/** A block that goes out, and the pieces of its chunk that its proof is read into. */
interface Placed {
  readonly block: BlockRef;
  /** Its place among the blocks that were asked for. */
  readonly index: number;
  readonly start: Buffer;
  readonly proofBytes: number;
  readonly hasEmptyProof: boolean;
  pieces: readonly Buffer[];
}

const EMPTY_PROOF = Buffer.from(MultiMessageAggregate.serialize({ proof: new Uint8Array() }));

const malformedProof = (block: BlockRef): Error =>
  corruption(tables.proofs, block, "the value is no MultiMessageAggregate");

/** Lays out a page for the backend to read proofs into, and has a worker frame and checksum it. */
class PageBuilder implements ScatterTarget {
  buffer: PooledBuffer | undefined;
  readonly #deps: ChunkDeps;
  readonly #blocks: readonly BlockRows[];
  /** Whether a block without a stored proof is sent with an empty one. */
  readonly #allowsEmptyProof: (block: BlockRef) => boolean;
  readonly #chunks: Buffer[] = [];
  #placed: Placed[] = [];

  constructor(
    deps: ChunkDeps,
    blocks: readonly BlockRows[],
    allowsEmptyProof: (block: BlockRef) => boolean,
  ) {
    this.#deps = deps;
    this.#blocks = blocks;
    this.#allowsEmptyProof = allowsEmptyProof;
  }

  place(lengths: readonly (number | undefined)[]): (readonly Buffer[] | undefined)[] {
    this.#placed = this.#blocks.flatMap((block, index) => {
      const hasEmptyProof = lengths[index] === undefined;
      if (hasEmptyProof && !this.#allowsEmptyProof(block)) return [];
      const proofBytes = lengths[index] ?? EMPTY_PROOF.length;
      if (proofBytes > MultiMessageAggregate.maxSize) throw malformedProof(block);
      const start = signedBlockStart(block.header, block.body);
      return { block, index, start, proofBytes, hasEmptyProof, pieces: [] };
    });
    const sizeOf = ({ start, proofBytes }: Placed): number =>
      plainChunkBytes(start.length + proofBytes);
    this.buffer = this.#deps.buffers.take(
      this.#placed.reduce((sum, placed) => sum + sizeOf(placed), 0),
    );
    const targets: (readonly Buffer[] | undefined)[] = [];
    let at = 0;
    for (const placed of this.#placed) {
      const chunk = this.buffer.bytes.subarray(at, at + sizeOf(placed));
      placed.pieces = placePayload(chunk, placed.start.length + placed.proofBytes, placed.start);
      if (placed.hasEmptyProof) copyToPieces(EMPTY_PROOF, placed.pieces);
      else targets[placed.index] = placed.pieces;
      this.#chunks.push(chunk);
      at += chunk.length;
    }
    return targets;
  }

  async checksums(): Promise<(number | undefined)[]> {
    const placed = this.#placed;
    const task = {
      buffer: present(this.buffer, "the page's buffer").bytes.buffer as SharedArrayBuffer,
      starts: Buffer.concat(placed.map(({ start }) => start)),
      startBytes: placed.map(({ start }) => start.length),
      proofBytes: placed.map(({ proofBytes }) => proofBytes),
    };
    const crcs = await this.#deps.pool.run("frameBlocks", task, "background");
    const byIndex: (number | undefined)[] = [];
    for (const [at, { index }] of placed.entries()) byIndex[index] = crcs[at];
    return byIndex;
  }

  /** Checks what decoding each proof's row would. */
  finish(): ChunkPage {
    for (const { block, pieces, proofBytes } of this.#placed) {
      const offset = Buffer.concat(pieces, Math.min(proofBytes, EMPTY_PROOF.length));
      if (!offset.equals(EMPTY_PROOF)) throw malformedProof(block);
    }
    return { buffer: present(this.buffer, "the page's buffer"), chunks: this.#chunks };
  }
}

/** The response chunk of each block that has a proof. */
export async function readChunks(
  deps: ChunkDeps,
  commit: CommitSnapshot,
  wanted: readonly BlockRef[],
  allowEmptyProof: boolean,
): Promise<ChunkPage> {
  const { reader, status, history } = commit;
  // An anchor that was given as a state alone has no block to send.
  const withBodies = wanted.filter(({ slot }) => history.hasBody(slot));
  const blocks = await readBlockRows(reader, withBodies);
  const page = new PageBuilder(deps, blocks, (block) => {
    if (history.hasProof(block.slot)) throw missingRow(tables.proofs, block);
    return allowEmptyProof && (block.slot === 0 || block.root === status.anchor.root);
  });
  try {
    await reader.scatter(tables.proofs, blocks, page);
    return page.finish();
  } catch (error) {
    page.buffer?.release();
    throw error;
  }
}
