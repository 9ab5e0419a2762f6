import { InFlight } from "../../../../shared/async/in-flight.js";
import type { BlockRef } from "../../../../shared/bytes.js";
import { requireInteger, VerityError } from "../../../../shared/errors.js";
import type { ChainStatus } from "../chain-status.js";
import { type BlockId, BlockIdResolver } from "./block-id.js";
import {
  readStoredBlock,
  readStoredHeader,
  readStoredState,
  type StoredBlock,
  type StoredHeader,
  type StoredState,
} from "./blocks-and-states.js";
import type { CommitSnapshot } from "./commit-snapshot.js";
import { ForkChoiceWeights, type WeightedBlock } from "./fork-choice-weights.js";
import type { StateCache } from "./state-cache.js";

/** Reads of committed data. `undefined` means not stored; damage throws `DATABASE_CORRUPT`. */
export interface ChainReader {
  /** The chain's pointers. */
  status(): ChainStatus;
  /** A block's header, without reading its proof. */
  getHeader(id: BlockId): Promise<StoredHeader | undefined>;
  /** A block, on any branch. */
  getBlock(id: BlockId): Promise<StoredBlock | undefined>;
  /** A block's post-state. A backfilled block has none until the gap below it is filled. */
  getState(id: BlockId): Promise<StoredState | undefined>;
  /** The stored canonical blocks of these slots, both ends included, ascending. */
  getCanonicalBlocks(fromSlot: number, toSlot: number): Promise<BlockRef[]>;
  /** The blocks of all branches with their weights, by default from the finalized slot up. */
  getForkChoiceTree(fromSlot?: number): Promise<WeightedBlock[]>;
}

/** Reads that all see the same commit, whatever the writer does meanwhile. */
export interface ChainView extends ChainReader {
  /** Lets the disk space of what was pruned since be returned. */
  close(): void;
}

const MAX_READS = 4096;
const MAX_VIEWS = 256;

/** Serves all reads, from the newest commit or from the commit that a view holds. */
export class CommittedChain {
  latest: CommitSnapshot;
  readonly reader: ChainReader;
  readonly #states: StateCache;
  readonly #ids = new BlockIdResolver();
  readonly #weights: ForkChoiceWeights;
  readonly #reads = new InFlight("reads", MAX_READS);
  readonly #views = new Set<ChainView>();
  readonly #viewLimit = new InFlight("views", MAX_VIEWS);
  #closed = false;

  constructor(first: CommitSnapshot, states: StateCache, validatorCount: number) {
    this.latest = first;
    this.#states = states;
    this.#weights = new ForkChoiceWeights(validatorCount);
    this.reader = this.#readerOf(() => this.latest);
  }

  publish(commit: CommitSnapshot): void {
    this.latest.release();
    this.latest = commit;
  }

  /** Every read goes through here, so that `close` can wait for it. */
  async read<T>(
    read: (commit: CommitSnapshot) => Promise<T>,
    commit: CommitSnapshot = this.latest,
  ): Promise<T> {
    this.#requireOpen();
    return this.#reads.run(() => commit.during(read));
  }

  /** `commit` throws once the view is closed. */
  openView(): ChainView & { commit(): CommitSnapshot } {
    this.#requireOpen();
    const release = this.#viewLimit.acquire();
    const held = this.latest.hold();
    const commit = (): CommitSnapshot => {
      if (this.#views.has(view)) return held;
      throw new VerityError("CLOSED", "the view is closed");
    };
    const close = (): void => {
      if (this.#views.delete(view)) held.release();
      release();
    };
    const view = { ...this.#readerOf(commit), commit, close };
    this.#views.add(view);
    return view;
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const view of this.#views) view.close();
    await this.#reads.drain();
    this.latest.release();
  }

  #requireOpen(): void {
    if (this.#closed) throw new VerityError("CLOSED", "the database is closed");
  }

  #readerOf(current: () => CommitSnapshot): ChainReader {
    const byId =
      <T>(read: (commit: CommitSnapshot, block: BlockRef) => Promise<T>) =>
      async (id: BlockId): Promise<T | undefined> =>
        this.read(async (commit) => {
          const block = await this.#ids.locate(commit, id);
          return block && read(commit, block);
        }, current());
    return {
      status: () => current().status,
      getHeader: byId(readStoredHeader),
      getBlock: byId(readStoredBlock),
      getState: byId((commit, block) => readStoredState(commit, this.#states, block)),
      getCanonicalBlocks: async (from, to) =>
        this.read(
          (commit) =>
            commit.canonicalBlocks(requireInteger("fromSlot", from), requireInteger("toSlot", to)),
          current(),
        ),
      getForkChoiceTree: async (from) =>
        this.read(
          (commit) =>
            this.#weights.weigh(
              commit,
              requireInteger("fromSlot", from ?? commit.status.finalized.slot),
            ),
          current(),
        ),
    };
  }
}
