// What the node sends to its page. Only that page reads it, so it may change in any release.
import type { BlockRef, SlotRange } from "../bytes.js";
import type { PeerInfo } from "../net/messages.js";

/** When the page asks for a new overview. */
export const PAGE_REFRESH = {
  topics: ["block", "chain_reorg", "finalized_checkpoint"],
  /** The least time from an answer to the next request. */
  pauseMs: 500,
  /** Votes and peers send no events, so the page also asks after this long without one. */
  quietMs: 2000,
  /** A hidden tab asks this seldom, only so that its title can warn. */
  hiddenMs: 10_000,
};

export interface TreeBlock extends BlockRef {
  /** Its nearest ancestor that is drawn, and how many blocks lie between the two. */
  readonly ancestor: BlockRef | null;
  readonly omittedAncestors: number;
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
  readonly time: string | null;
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
  readonly cursorSlot: number | null;
  readonly lagSlots: number | null;
  /** Its first line. */
  readonly error: string | null;
}

export interface CauseRow {
  readonly code: string;
  readonly evidence: string;
  readonly advice: string;
  /** Every node that it is about, if `evidence` has no room for them. */
  readonly nodes: readonly string[];
}

export interface IncidentRow extends SlotRange {
  readonly kind: string;
  readonly time: string;
  readonly at: number;
  readonly summary: string;
}

export interface Overview {
  readonly verdict: "finalizing" | "stalled" | "node-problem" | "unknown";
  readonly finality: string | null;
  readonly causes: readonly CauseRow[];
  readonly currentSlot: number;
  readonly head: BlockRef;
  readonly safeTarget: BlockRef | null;
  readonly justified: BlockRef;
  readonly finalized: BlockRef;
  readonly validatorCount: number;
  /** `null` without a network. */
  readonly syncStatus: string | null;
  readonly tree: {
    /** From this slot up, no canonical block is left out. */
    readonly fromSlot: number;
    /** Newest first. */
    readonly blocks: readonly TreeBlock[];
    readonly missed: readonly MissedSlots[];
    readonly omittedSideBlocks: number;
  };
  readonly grid: {
    readonly toSlot: number;
    readonly notListened: readonly SlotRange[];
    readonly rows: readonly GridRow[];
  };
  /** `null` if they cannot be read. */
  readonly incidents: { readonly rows: readonly IncidentRow[]; readonly omitted: number } | null;
  readonly peers: readonly PeerInfo[];
  /** `null` if their folder cannot be read. */
  readonly rejected: readonly RejectedRow[] | null;
  readonly modules: readonly ModuleRow[];
}
