import type { BlockRef, SlotRange } from "../../../shared/bytes.js";
import type { VoteCheckpoint } from "../../../shared/ssz/attestation-data.js";
import type { Cause } from "./causes.js";

/** By node name, the validators that it runs. */
export type ValidatorNodes = Readonly<Record<string, readonly number[]>>;

/** What to report on. */
export interface ValidatorOptions {
  /** Names the validators' nodes, as `readValidatorNodes` gives them. */
  readonly nodes?: ValidatorNodes;
  /** How many slots back proposals are counted. By default two turns of each validator, and at least 64. */
  readonly windowSlots?: number;
  /** Reports as of this past slot, on today's canonical chain. One that is to come, or has no state, throws `NOT_FOUND`. */
  readonly at?: number | undefined;
}

/** One validator's latest vote and recent proposals. */
export interface ValidatorActivity {
  /** Its place in the registry. */
  readonly index: number;
  /** The name of its node, or `null` if that is not known. */
  readonly node: string | null;
  /**
   * `silent` with no vote in the four slots up to `toSlot`. If its vote is not `onChain`, it is `ahead`
   * when the vote's head is a newer block that this node lacks, and otherwise `other-branch`. It is
   * `unknown` in place of `silent` while this node cannot tell, as before genesis or just after a start.
   */
  readonly status: "voting" | "other-branch" | "ahead" | "silent" | "unknown";
  /** The slot of its latest vote, from gossip or from a block, or `null` if none was seen. */
  readonly lastVoteSlot: number | null;
  /** Of that vote. */
  readonly head: VoteCheckpoint | null;
  /** Of that vote. */
  readonly target: VoteCheckpoint | null;
  /** Whether that vote's head is this node's head or one of its ancestors. */
  readonly onChain: boolean | null;
  /** Its blocks on this node's chain, from `fromSlot` to `toSlot`. */
  readonly proposed: number;
  /**
   * Its slots there without a block on this node's chain. The current slot is not missed yet,
   * and while this node is behind or may be, nor is one after the newest stored block.
   */
  readonly missed: number;
  /** Of the missed slots, those that have a block on another branch. */
  readonly orphaned: number;
  /**
   * A character for each of up to 32 slots, ending with `toSlot`: `+` for a vote on this node's chain,
   * `x` for one on another branch, `?` for one for a newer block that this node lacks, and `.` for none.
   */
  readonly recentVotes: string;
}

/** The checkpoint that is closest to being justified. */
export interface TargetProgress extends BlockRef {
  /** The validators whose votes for it are in blocks, or whose latest vote is for it. */
  readonly votes: number;
  /** Those of them that the head's state has counted. */
  readonly votesInBlocks: number;
}

/** Who votes, who does not, and what that means for finality. */
export interface ValidatorReport {
  /** `finality` and the evidence of each cause, as one text. */
  readonly diagnosis: string;
  /** With `node-problem` this node is the cause, and with `unknown` it cannot tell yet, or no longer. */
  readonly verdict: "finalizing" | "stalled" | "node-problem" | "unknown";
  /** Where finality stands, in words, or `null` if this node cannot tell. */
  readonly finality: string | null;
  /** Those about this node first. */
  readonly causes: readonly Cause[];
  /** `gossip` if the node listened during the four slots up to `toSlot`. Otherwise blocks alone say who is silent. */
  readonly basis: "gossip" | "blocks";
  /** The slots of `recentVotes` in which the node did not listen, so that a vote may be missing. */
  readonly notListened: readonly SlotRange[];
  /** Whether this node's finalized slot is more than 8 slots behind the clock, for whatever cause. */
  readonly stalled: boolean;
  /** The slot by the clock, or `at`. */
  readonly currentSlot: number;
  /** The first slot whose proposal is counted. */
  readonly fromSlot: number;
  /** The newest slot with a block or a vote, or that has ended while the node ran. Validators are judged as of it. */
  readonly toSlot: number;
  /** As in `status()`. */
  readonly head: BlockRef;
  /** As in `status()`. */
  readonly justified: BlockRef;
  /** As in `status()`. */
  readonly finalized: BlockRef;
  /** The votes that justify a target: two thirds of the registry. */
  readonly votesNeeded: number;
  /** `null` if no vote is for a block of this chain after the justified one. */
  readonly target: TargetProgress | null;
  /** Ascending by index. */
  readonly validators: readonly ValidatorActivity[];
}
