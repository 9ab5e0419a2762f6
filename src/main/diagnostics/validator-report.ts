import type { BlockRef } from "../../shared/bytes.js";
import type { VoteCheckpoint } from "../../shared/ssz/attestation-data.js";

/** By node name, the validators that it runs. */
export type ValidatorNodes = Readonly<Record<string, readonly number[]>>;

/** What to report on. */
export interface ValidatorOptions {
  /** Names the validators' nodes, as `readValidatorNodes` gives them. */
  readonly nodes?: ValidatorNodes;
  /** How many slots back proposals are counted. By default two turns of each validator, and at least 64. */
  readonly windowSlots?: number;
}

/** One validator's latest vote and recent proposals. */
export interface ValidatorActivity {
  /** Its place in the registry. */
  readonly index: number;
  /** The name of its node, or `null` if that is not known. */
  readonly node: string | null;
  /**
   * `silent` with no vote in the four slots up to `toSlot`. If its vote is not `onChain`, it is `ahead`
   * when the vote's head is a newer block that this node lacks, and otherwise `other-branch`.
   */
  readonly status: "voting" | "other-branch" | "ahead" | "silent";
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
   * and while a validator is `ahead`, nor is one after the newest stored block.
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
  /** The state of finality and its causes, in words. */
  readonly diagnosis: string;
  /** Whether the finalized slot is more than 8 slots behind the clock. */
  readonly stalled: boolean;
  /** The slot by the clock. */
  readonly currentSlot: number;
  /** The first slot whose proposal is counted. */
  readonly fromSlot: number;
  /** The newest slot with a block or a vote, as of which validators are judged. */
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
