import type { BlockRef } from "../../shared/bytes.js";
import { exponentialBackoff } from "../../shared/retry.js";
import { AncestorSearch } from "./ancestor-search.js";
import { PeerScore } from "./peer-score.js";
import type { SyncPeer } from "./peer-set.js";
import type { Failure } from "./types.js";

/** The points that a failed request costs, and that a late or a wrong answer does. */
export const PENALTY = { failed: 5, late: 10, wrong: 10 };
export const MAX_FAILED_PASSES = 3;
const BACKOFF = exponentialBackoff(100, 3200);

/** A caller's peer, for the length of one sync. What outlives the sync is in its score. */
export class PeerSyncState {
  source: SyncPeer;
  readonly score: PeerScore;
  readonly search = new AncestorSearch();
  /** Of its answers. Each late one doubles how long it is then avoided, and how long it is waited for. */
  readonly speed = { answerMs: 0, bytesPerMs: 0, lateCount: 0 };
  /** Since its last block that was imported. */
  readonly failedPasses = { forward: 0, backfill: 0 };
  /** Why the last of those failed. */
  failure: Failure | undefined;
  restsUntilMs = 0;
  /** It has sent a block, of whatever worth. */
  hasSent = false;
  /** It has left, or is not to be asked again. */
  isOut = false;

  constructor(source: SyncPeer, score = new PeerScore()) {
    this.source = source;
    this.score = score;
  }

  get head(): BlockRef {
    return this.source.status.head;
  }

  get isUsable(): boolean {
    return !this.isOut && !this.score.isBanned;
  }

  /** It then rests, twice as long for each failed request that its score is down by. */
  penalize(points: number, failure: Failure, nowMs: number): void {
    this.score.penalize(points, failure);
    this.restsUntilMs = nowMs + BACKOFF(-this.score.value / PENALTY.failed);
  }
}
