import type { BlockRef, SlotRange } from "../../../shared/bytes.js";
import type { PlainVote } from "../../../shared/ssz/attestation-data.js";
import type { ValidatorNodes } from "../report/validator-report.js";

/** What every incident has. */
export interface IncidentBase extends SlotRange {
  /** What happened, in words. */
  readonly summary: string;
  /** The slot whose report shows it best, for `getValidators({ at })`. */
  readonly at: number;
  /** Who was absent, whose blocks were left behind, or who signed twice. Ascending. */
  readonly validators: readonly number[];
}

/** Finality lagged by over 8 slots. It runs from the first slot that had to wait to the last with such a lag. */
export interface Stall extends IncidentBase {
  /** Tells the kinds apart. */
  readonly kind: "stall";
  /** Whether it had not ended in the last slot that this node knows of. */
  readonly ongoing: boolean;
  /** How many of its slots have no canonical block. */
  readonly missedSlots: number;
  /** Whether gossip helped to tell who was absent. */
  readonly basis: "gossip" | "blocks";
}

/** This node's head left its branch. It runs from the slot after the common ancestor to the newer of the two heads. */
export interface Reorg extends IncidentBase {
  /** Tells the kinds apart. */
  readonly kind: "reorg";
  /** The old head. */
  readonly from: BlockRef;
  /** The new head. */
  readonly to: BlockRef;
  /** The last block on both branches. */
  readonly commonAncestor: BlockRef;
  /** How many blocks left the canonical chain. */
  readonly depth: number;
}

/** A validator signed two blocks, or two votes, for one slot. With one-time keys, that leaks its key. */
export interface Equivocation extends IncidentBase {
  /** Tells the kinds apart. */
  readonly kind: "equivocation";
  /** Up to 8 of the blocks, which are stored. Empty for votes. */
  readonly blocks: readonly BlockRef[];
  /** Two of the votes. Empty for blocks. */
  readonly votes: readonly Omit<PlainVote, "voters">[];
  /** Whether a verifier is known to have checked the signatures. If not, they may be forged. */
  readonly verified: boolean;
}

/** Something that went wrong in the network. */
export type Incident = Stall | Reorg | Equivocation;

/** Which incidents to list. */
export interface IncidentOptions {
  /** Names the validators' nodes in each `summary`. */
  readonly nodes?: ValidatorNodes | undefined;
  /** Leaves out those that ended before this slot. */
  readonly fromSlot?: number | undefined;
  /** Leaves out those that began after this slot. */
  readonly toSlot?: number | undefined;
  /** Lists only so many of each kind, the newest. At most 1,000, which is the default. */
  readonly limit?: number | undefined;
}

/** The answer of `getIncidents`. */
export interface IncidentList {
  /** Newest first. */
  readonly incidents: readonly Incident[];
  /** How many older ones were past the limit. */
  readonly omitted: number;
}
