import { type Deferred, deferred } from "../../shared/async.js";
import { type BlockRef, type Root, sameBytes } from "../../shared/bytes.js";
import { hasCode, present, type VerityError, withDetails } from "../../shared/errors.js";
import { type DecodedBlock, placeRecord, readRecord } from "../../shared/tasks/block-record.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import type { SlabPool } from "../pool/slab-pool.js";
import { type Outcome, Pipeline, type PipelineParts } from "./pipeline.js";

export type BlockImport = BlockRef & { readonly status: BlockOutcome };

/** Decides what becomes of a block whose parent is unknown. Its bytes are lent for the call. */
export type OnOrphan<Result> = (block: DecodedBlock, error: VerityError) => Result;

export interface SingleBlockParts extends PipelineParts {
  /** Apart from those of responses, so that a live block never waits for one of these. */
  readonly blockSlabs: SlabPool;
}

/** A block on its way in. */
interface Flight {
  readonly ssz: Uint8Array;
  /** Its root, or nothing if it has ended without one. */
  readonly decoded: Deferred<Root | undefined>;
  readonly landed: Deferred<unknown>;
}

const OUTCOMES: readonly BlockOutcome[] = ["imported", "backfilled", "known", "expired"];

/**
 * Runs each single block through the pipeline, as a short import with priority. They go side by
 * side, so a block waits for nothing but its own parent or an identical copy.
 */
export class SingleBlocks {
  readonly #parts: SingleBlockParts;
  readonly #flights = new Set<Flight>();

  constructor(parts: SingleBlockParts) {
    this.#parts = parts;
  }

  async import<Orphaned>(
    ssz: Uint8Array,
    onOrphan: OnOrphan<Orphaned> | undefined,
    isProven: boolean,
  ): Promise<BlockImport | Orphaned> {
    const earlier = [...this.#flights];
    const flight: Flight = { ssz, decoded: deferred(), landed: deferred() };
    this.#flights.add(flight);
    try {
      // A copy shares the first one's failure, and after its success costs only a decoding.
      const twin = earlier.find(
        (other) => other.ssz.length === ssz.length && sameBytes(other.ssz, ssz),
      );
      if (twin) flight.decoded.resolve(await twin.decoded.promise);
      await twin?.landed.promise.catch((error: unknown) => {
        if (!hasCode(error, "UNKNOWN_PARENT_BLOCK")) throw error;
      });
      const result = await this.#land(flight, earlier, onOrphan, isProven);
      flight.landed.resolve(undefined);
      return result;
    } catch (error) {
      flight.landed.reject(error);
      throw error;
    } finally {
      flight.decoded.resolve(undefined);
      this.#flights.delete(flight);
    }
  }

  async #land<Orphaned>(
    flight: Flight,
    earlier: readonly Flight[],
    onOrphan: OnOrphan<Orphaned> | undefined,
    isProven: boolean,
  ): Promise<BlockImport | Orphaned> {
    const { blockSlabs, gate, forkChoice } = this.#parts;
    for (;;) {
      const slab = await blockSlabs.acquire(gate.closing);
      let parents: Flight[];
      try {
        const { progress, stop } = await this.#run(slab, flight, isProven);
        if (!stop) {
          const status = OUTCOMES.find((outcome) => progress[outcome] > 0);
          return { ...present(progress.last, "the block"), status: present(status, "its outcome") };
        }
        const error = stop.block ? withDetails(stop.error, stop.block) : stop.error;
        if (error.code !== "UNKNOWN_PARENT_BLOCK") throw error;
        const block = readRecord(slab, 0);
        const roots = await Promise.all(earlier.map(({ decoded }) => decoded.promise));
        if (forkChoice.tree.get(block.parentRoot)) continue;
        parents = earlier.filter(
          (other, at) => roots[at] === block.parentRoot && this.#flights.has(other),
        );
        if (parents.length === 0) {
          if (onOrphan) return onOrphan(block, error);
          throw error;
        }
      } finally {
        blockSlabs.release(slab);
      }
      // Of several copies of the parent, one may hang while another gets in.
      await Promise.race(parents.map(({ landed }) => Promise.allSettled([landed.promise])));
    }
  }

  #run(slab: Buffer, { ssz, decoded }: Flight, isProven: boolean): Promise<Outcome> {
    placeRecord(slab, ssz);
    const chunk = { recordAt: 0, payloadBytes: ssz.length, byteOffset: 0, byteEnd: ssz.length };
    const onDecoded = ({ root }: BlockRef): void => decoded.resolve(root);
    const pipeline = new Pipeline(this.#parts, { priority: "block", isProven, onDecoded });
    return pipeline.run(() => [{ slab, chunks: [chunk] }]);
  }
}
