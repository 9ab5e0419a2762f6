import type { BlockRef, Root } from "../../shared/bytes.js";
import type { Checkpoints } from "../../shared/ssz/state-bytes.js";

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
  readonly header: Uint8Array;
  readonly body: Uint8Array;
  /** Those of its post-state, which a block below the anchor lacks. */
  readonly checkpoints: Checkpoints | undefined;
}

/** What a consumer needs in order to follow the durable chain from a cursor of its own. */
export interface ChainFeed {
  readonly anchor: BlockRef;
  /** The same object until the durable head or finalized checkpoint changes. */
  durable(): DurableChain;
  /** The head of the last commit, which may not be durable yet. */
  committedHead(): BlockRef;
  /**
   * Resolves once `durable()` is no longer `seen`, or `signal` aborts. While anyone waits, every
   * commit that moves the head is synced.
   */
  waitForChange(seen: DurableChain, signal: AbortSignal): Promise<void>;
  /** Makes all that is committed durable. */
  sync(): Promise<void>;
  /** Whether a block has a state here or is in the anchor's history. The calls below need that. */
  knows(block: BlockRef): boolean;
  /** The last of a block and its ancestors at or below `slot`, stored or not. */
  ancestorAt(block: BlockRef, slot: number): BlockRef;
  /** At most `limit` steps towards a block that has a state. */
  route(from: BlockRef, to: BlockRef, limit: number): Route;
  /** From this slot up, which is at least 1, every canonical block is stored. */
  storedFromSlot(): number;
  readBlocks(blocks: readonly BlockRef[]): Promise<FeedBlock[]>;
  /** A block's post-state as SSZ, if it has one. */
  readState(block: Root): Promise<Uint8Array | undefined>;
}
