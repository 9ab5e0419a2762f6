import type { BlockRef, Root } from "../../../shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT } from "../../../shared/constants.js";
import type { ChainStatus } from "../../engine/chain/chain-status.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";

/** What a sync asks about this node's chain. Gossip and other syncs may change the answers at any time. */
export interface LocalChain {
  /** No block at or below it can be built on, but for the checkpoint itself. */
  checkpointSlot(): number;
  clockSlot(): number;
  headSlot(): number;
  finalizedSlot(): number;
  /** Of any stored block. */
  highestSlot(): number;
  /** Whether the block is stored with its state. */
  has(root: Root): boolean;
  /** From the lowest slot that backfill wants to the highest, if it wants any. */
  backfillRange(): SlotRun | undefined;
  /** The block of the checkpoint's history at this slot, if backfill still wants it. */
  wantedRootAt(slot: number): Root | undefined;
  /** As of the last commit. */
  status(): ChainStatus;
}

/** How far a peer's clock may be ahead of ours. */
export const CLOCK_MARGIN_SLOTS = 8;

export const isNearClock = (chain: LocalChain): boolean =>
  chain.headSlot() >= chain.clockSlot() - CLOCK_MARGIN_SLOTS;

/** A branch that ends at or below our finalized slot cannot justify more than ours, and so cannot win. */
export const wantsHead = (chain: LocalChain, head: BlockRef): boolean =>
  head.slot > chain.finalizedSlot() && !chain.has(head.root);

/** The slot after the last that is worth asking for, of a peer that reports this head. */
export function endSlotFor(chain: LocalChain, head: BlockRef): number {
  const latest = chain.clockSlot() + CLOCK_MARGIN_SLOTS;
  return Math.min(head.slot, latest, HISTORICAL_ROOTS_LIMIT) + 1;
}
