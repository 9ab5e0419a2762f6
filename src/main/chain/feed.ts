import type { BlockRef, Root } from "../../shared/bytes.js";

/** The chain as of the last fsync. */
export interface DurableChain {
  readonly head: BlockRef;
  readonly finalized: BlockRef;
}

/** The first steps from one block towards another. */
export interface Route {
  /** Blocks to leave, newest first. */
  readonly reverted: readonly BlockRef[];
  /** Blocks to join, oldest first. Empty until `reverted` has reached the common ancestor. */
  readonly applied: readonly BlockRef[];
}

/** A block's header and body as SSZ, checked against its root. */
export interface FeedBlock extends BlockRef {
  readonly parentRoot: Root;
  readonly header: Uint8Array;
  readonly body: Uint8Array;
}

/** What a consumer needs in order to follow the durable chain from a cursor of its own. */
export interface ChainFeed {
  readonly anchor: BlockRef;
  /** The same object until the durable head or finalized checkpoint changes. */
  durable(): DurableChain;
  /**
   * Resolves once `durable()` is no longer `seen`, or `signal` aborts. While anyone waits, commits
   * that owe no fsync get one.
   */
  waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void>;
  /** Makes all that is committed durable. */
  sync(): Promise<void>;
  /** At most `limit` steps, or `undefined` if either end is not a block with a state. */
  route(from: Root, to: Root, limit: number): Route | undefined;
  readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]>;
}
