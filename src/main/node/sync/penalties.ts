import { exponentialBackoff } from "../../../shared/async/retry.js";

/** A peer gets this many attempts to bring its head, and as many to backfill. */
export const MAX_ATTEMPTS = 3;

interface Penalty {
  /** Taken off its score, which also makes it wait before its next request. */
  readonly points: number | "ban";
  /** It is asked nothing more in this pass, whose batches from it go to others, or in this sync. */
  readonly excludesFor?: "pass" | "sync";
  /** How many of its attempts this uses up. A commit of one of its blocks gives them all back. */
  readonly attempts?: number;
}

/** Everything that a sync holds against a peer. */
const PENALTIES = {
  /** Its answer broke off after some blocks, or it does not hold the slots that it was asked for. */
  incomplete: { points: 0 },
  /** Its request failed before any block came. */
  failed: { points: 5 },
  /** It timed out after some blocks, or another peer took over its request. */
  late: { points: 10 },
  /** It is late with a request that no other peer can take over, and others are waiting. */
  blocking: { points: 10, excludesFor: "pass" },
  /** It left out a block that another peer sent. */
  omitted: { points: 10, excludesFor: "pass" },
  /** It is on another branch, or it cannot give what only it was to be asked for. */
  unsuitable: { points: 0, excludesFor: "pass" },
  /**
   * It timed out with no block, keeps failing, or did not send its head or a block's parent. Or it
   * sent a block from the future, or an empty proof that does not verify.
   */
  useless: { points: 10, excludesFor: "pass", attempts: 1 },
  /** The search for the block where its chain joins ours found none. */
  unconnected: { points: 10, attempts: MAX_ATTEMPTS },
  /** Its blocks are of an older fork of the protocol. */
  otherFork: { points: 10, excludesFor: "sync" },
  /** Our own verifier or worker keeps failing on its copy of a block. */
  unverifiable: { points: 0, excludesFor: "sync" },
  /** It sent what no honest peer would: a malformed, invalid or unrequested block. */
  invalid: { points: "ban", excludesFor: "sync" },
} as const satisfies Record<string, Penalty>;

export type Offence = keyof typeof PENALTIES;

export const penaltyOf = (offence: Offence): Penalty => PENALTIES[offence];

/** A request that fails while the score is below this makes the peer `useless`. */
export const FAILING_SCORE = -17;
/** A peer below this score is asked only for what no other can give. One late answer costs 18 s of that. */
export const AVOIDED_SCORE = -9;

const BACKOFF = exponentialBackoff(100, 3200);

/** The wait after a loss of points doubles with every 5 points below zero. */
export const backoffMs = (score: number): number => BACKOFF(-score / PENALTIES.failed.points);
