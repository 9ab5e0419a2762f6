import { type Deferred, deferred } from "../../../shared/async/promises.js";
import { type BlockRef, type Root, sameBytes } from "../../../shared/bytes.js";
import { hasCode, present, type VerityError, withDetails } from "../../../shared/errors.js";
import { DecodedBlock, placeRecord } from "../../../shared/tasks/slab-block-layout.js";
import type { BlockOutcome } from "../chain/writes/block-rows.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { SlabPool } from "../pool/slab-pool.js";
import type { FilledSlab } from "./fill-slabs.js";
import type { Pipeline, PipelineResult } from "./pipeline.js";

export type BlockImport = BlockRef & { readonly status: BlockOutcome };

/** Decides what becomes of a block whose parent is unknown. Its bytes are valid only during the call. */
export type OnOrphan<Result> = (block: DecodedBlock, error: VerityError) => Result;

export interface SingleBlockDeps {
  readonly pipeline: Pipeline;
  /** Apart from those of responses, so that a live block never waits for one of these. */
  readonly slabs: SlabPool;
  readonly forkChoice: Pick<ForkChoice, "tree">;
  /** Aborts when the database closes. */
  readonly closing: AbortSignal;
}

/** A block that is being imported. */
interface PendingBlock {
  readonly ssz: Uint8Array;
  /** Its root, or nothing if it has ended without one. */
  readonly decoded: Deferred<Root | undefined>;
  readonly finished: Deferred<unknown>;
}

const OUTCOMES: readonly BlockOutcome[] = ["imported", "backfilled", "known", "expired"];

/** Imports single blocks concurrently and with priority. Each waits only for its parent or a copy. */
export class SingleBlocks {
  readonly #deps: SingleBlockDeps;
  readonly #pending = new Set<PendingBlock>();

  constructor(deps: SingleBlockDeps) {
    this.#deps = deps;
  }

  /** Resolves once the blocks that are being imported now are done. */
  async settled(): Promise<void> {
    if (this.#pending.size > 0)
      await Promise.allSettled([...this.#pending].map(({ finished }) => finished.promise));
  }

  /**
   * Resolves once the block is committed, and throws why it is not. `ssz` must not change until then.
   * With `isProven`, the verifier has passed these very bytes already.
   */
  async import<Orphaned = never>(
    ssz: Uint8Array,
    { onOrphan, isProven = false }: { onOrphan?: OnOrphan<Orphaned>; isProven?: boolean } = {},
  ): Promise<BlockImport | Orphaned> {
    const earlier = [...this.#pending];
    const pending: PendingBlock = { ssz, decoded: deferred(), finished: deferred() };
    this.#pending.add(pending);
    try {
      // A duplicate fails with the first copy's error, or is only decoded if the first succeeded.
      const duplicate = earlier.find(
        (other) => other.ssz.length === ssz.length && sameBytes(other.ssz, ssz),
      );
      if (duplicate) pending.decoded.resolve(await duplicate.decoded.promise);
      await duplicate?.finished.promise.catch((error: unknown) => {
        if (!hasCode(error, "UNKNOWN_PARENT_BLOCK")) throw error;
      });
      const result = await this.#importAfterParent(pending, earlier, onOrphan, isProven);
      pending.finished.resolve(undefined);
      return result;
    } catch (error) {
      pending.finished.reject(error);
      throw error;
    } finally {
      pending.decoded.resolve(undefined);
      this.#pending.delete(pending);
    }
  }

  async #importAfterParent<Orphaned>(
    pending: PendingBlock,
    earlier: readonly PendingBlock[],
    onOrphan: OnOrphan<Orphaned> | undefined,
    isProven: boolean,
  ): Promise<BlockImport | Orphaned> {
    const { slabs, closing, forkChoice } = this.#deps;
    for (;;) {
      const slab = await slabs.acquire(closing);
      let parents: PendingBlock[];
      try {
        const { progress, stop } = await this.#run(slab, pending, isProven);
        if (!stop) {
          const status = OUTCOMES.find((outcome) => progress[outcome] > 0);
          return { ...present(progress.last, "the block"), status: present(status, "its outcome") };
        }
        const error = stop.block ? withDetails(stop.error, stop.block) : stop.error;
        if (error.code !== "UNKNOWN_PARENT_BLOCK") throw error;
        const block = new DecodedBlock(slab, 0);
        const roots = await Promise.all(earlier.map(({ decoded }) => decoded.promise));
        if (forkChoice.tree.has(block.parentRoot)) continue;
        parents = earlier.filter(
          (other, at) => roots[at] === block.parentRoot && this.#pending.has(other),
        );
        if (parents.length === 0) {
          if (onOrphan) return onOrphan(block, error);
          throw error;
        }
      } finally {
        slabs.release(slab);
      }
      // Of several copies of the parent, one may hang while another gets in.
      await Promise.race(parents.map(({ finished }) => Promise.allSettled([finished.promise])));
    }
  }

  #run(slab: Buffer, { ssz, decoded }: PendingBlock, isProven: boolean): Promise<PipelineResult> {
    placeRecord(slab, ssz);
    const chunk = { recordAt: 0, payloadBytes: ssz.length, byteOffset: 0, byteEnd: ssz.length };
    const onDecoded = ({ root }: BlockRef): void => decoded.resolve(root);
    const { pipeline, slabs } = this.#deps;
    const options = { priority: "block", slabs, slabsAhead: 1, isProven, onDecoded } as const;
    async function* filled(): AsyncGenerator<FilledSlab> {
      yield { slab, chunks: [chunk] };
    }
    return pipeline.run(filled, options);
  }
}
