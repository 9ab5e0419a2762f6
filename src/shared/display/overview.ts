// What the node sends to its page. Only that page reads it, so it may change in any release.
import type { BlockRef } from "../bytes.js";
import type { PeerInfo } from "../net/messages.js";

/** When the page asks for a new overview. */
export const PAGE_REFRESH = {
  topics: ["block", "chain_reorg", "finalized_checkpoint"],
  /** The least time from an answer to the next request. */
  pauseMs: 500,
  /** Votes and peers send no events, so the page also asks after this long without one. */
  quietMs: 2000,
};

export interface TreeBlock extends BlockRef {
  readonly parentRoot: string;
  /** Its index, with its node's name if that is known. */
  readonly proposer: string;
  readonly weight: number;
  readonly canonical: boolean;
}

/** Slots in a row without a block on any branch. */
export interface MissedSlots {
  readonly fromSlot: number;
  readonly toSlot: number;
  readonly proposers: string;
}

/** One validator or, in a large registry, several. */
export interface GridRow {
  readonly label: string;
  readonly size: number;
  /** How many of them are silent, and how many are on another branch. */
  readonly silent: number;
  readonly otherBranch: number;
  /** By slot, how many voted on our chain, on another branch, and for a newer block that we lack. */
  readonly votes: readonly (readonly [onChain: number, elsewhere: number, ahead: number])[];
}

export interface RejectedRow {
  readonly id: string;
  readonly time: string;
  readonly slot: number | null;
  readonly root: string | null;
  /** With its node's name if that is known. */
  readonly proposer: string | null;
  readonly peer: string | null;
  readonly client: string | null;
  readonly code: string;
  readonly message: string;
}

export interface ModuleRow {
  readonly name: string;
  readonly state: string;
  readonly cursorSlot: number;
  readonly lagSlots: number;
  readonly hasError: boolean;
}

export interface Overview {
  readonly diagnosis: string;
  readonly stalled: boolean;
  readonly currentSlot: number;
  readonly head: BlockRef;
  readonly safeTarget: BlockRef;
  readonly justified: BlockRef;
  readonly finalized: BlockRef;
  readonly validatorCount: number;
  /** `null` without a network. */
  readonly syncStatus: string | null;
  /** Newest first. */
  readonly blocks: readonly TreeBlock[];
  readonly missed: readonly MissedSlots[];
  readonly grid: { readonly toSlot: number; readonly rows: readonly GridRow[] };
  readonly peers: readonly PeerInfo[];
  /** `null` if their folder cannot be read. */
  readonly rejected: readonly RejectedRow[] | null;
  readonly modules: readonly ModuleRow[];
}
