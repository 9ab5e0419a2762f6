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

/** What one sync knows of a peer. Only the score outlives the sync. */
export class PeerSyncState {
  source: SyncPeer;
  readonly score: PeerScore;
  readonly search = new AncestorSearch();
  /** How fast the peer answers. Each late answer doubles how long it is avoided and waited for. */
  readonly speed = { answerMs: 0, bytesPerMs: 0, lateCount: 0 };
  /** The passes that failed since a block of this peer was last imported. */
  readonly failedPasses = { forward: 0, backfill: 0 };
  /** Why its last pass failed. */
  failure: Failure | undefined;
  backoffUntilMs = 0;
  /** Whether the peer has sent any block, valid or not. */
  hasSent = false;
  /** It has left, or is not to be asked again. */
  isDropped = false;

  constructor(source: SyncPeer, score = new PeerScore()) {
    this.source = source;
    this.score = score;
  }

  get head(): BlockRef {
    return this.source.status.head;
  }

  get isUsable(): boolean {
    return !this.isDropped && !this.score.isBanned;
  }

  /** Lowers the score, and backs off for a time that doubles with every 5 points below zero. */
  penalize(points: number, failure: Failure, nowMs: number): void {
    this.score.penalize(points, failure);
    this.backoffUntilMs = nowMs + BACKOFF(-this.score.value / PENALTY.failed);
  }
}
