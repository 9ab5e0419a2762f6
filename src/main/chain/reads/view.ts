import { InFlight } from "../../../shared/async.js";
import type { BlockRef } from "../../../shared/bytes.js";
import { requireInteger, VerityError } from "../../../shared/errors.js";
import type { ChainStatus } from "../status.js";
import { type BlockId, Locator } from "./locate.js";
import type { Moment } from "./moment.js";
import type { StateCache } from "./state-cache.js";
import {
  readStoredBlock,
  readStoredHeader,
  readStoredState,
  type StoredBlock,
  type StoredHeader,
  type StoredState,
} from "./stored.js";
import { TreeWeigher, type WeightedBlock } from "./weights.js";

/** Reads of committed data. `undefined` means not stored; damage throws `DATABASE_CORRUPT`. */
export interface ChainReader {
  /** The chain's pointers. */
  status(): ChainStatus;
  /** A block's header, without reading its proof. */
  getHeader(id: BlockId): Promise<StoredHeader | undefined>;
  /** A block, on any branch. */
  getBlock(id: BlockId): Promise<StoredBlock | undefined>;
  /** A block's post-state. Blocks below the anchor have none. */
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

/** The newest commit, and all reading of it and of the commits that views hold on to. */
export class CommittedChain {
  latest: Moment;
  readonly reader: ChainReader;
  readonly #states: StateCache;
  readonly #locator = new Locator();
  readonly #weigher = new TreeWeigher();
  readonly #reads = new InFlight("reads", MAX_READS);
  readonly #views = new Set<ChainView>();
  #closed = false;

  constructor(first: Moment, states: StateCache) {
    this.latest = first;
    this.#states = states;
    this.reader = this.#readerOf(() => this.latest);
  }

  publish(moment: Moment): void {
    this.latest.release();
    this.latest = moment;
  }

  /** Every read goes through here, so that `close` can wait for it. */
  async read<T>(read: (moment: Moment) => Promise<T>, moment: Moment = this.latest): Promise<T> {
    this.#requireOpen();
    return this.#reads.run(() => moment.during(read));
  }

  /** `moment` throws once the view is closed. */
  openView(): ChainView & { moment(): Moment } {
    this.#requireOpen();
    if (this.#views.size >= MAX_VIEWS)
      throw new VerityError("BUSY", `${MAX_VIEWS} views are open already`);
    const held = this.latest.hold();
    const moment = (): Moment => {
      if (this.#views.has(view)) return held;
      throw new VerityError("CLOSED", "the view is closed");
    };
    const close = (): void => {
      if (this.#views.delete(view)) held.release();
    };
    const view = { ...this.#readerOf(moment), moment, close };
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

  #readerOf(current: () => Moment): ChainReader {
    const byId =
      <T>(read: (moment: Moment, block: BlockRef) => Promise<T>) =>
      async (id: BlockId): Promise<T | undefined> =>
        this.read(async (moment) => {
          const block = await this.#locator.locate(moment, id);
          return block && read(moment, block);
        }, current());
    return {
      status: () => current().status,
      getHeader: byId(readStoredHeader),
      getBlock: byId(readStoredBlock),
      getState: byId((moment, block) => readStoredState(moment, this.#states, block)),
      getCanonicalBlocks: async (from, to) =>
        this.read(
          (moment) =>
            moment.canonicalBlocks(requireInteger("fromSlot", from), requireInteger("toSlot", to)),
          current(),
        ),
      getForkChoiceTree: async (from) =>
        this.read(
          (moment) =>
            this.#weigher.weigh(
              moment,
              requireInteger("fromSlot", from ?? moment.status.finalized.slot),
            ),
          current(),
        ),
    };
  }
}
