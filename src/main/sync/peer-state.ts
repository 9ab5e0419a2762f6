import type { BlockRef } from "../../shared/bytes.js";
import { PeerScore } from "./peer-score.js";
import type { SyncPeer } from "./peer-set.js";
import type { Failure } from "./types.js";

export const MAX_FAILED_PASSES = 3;

/** What one sync knows of a peer. Only the score outlives the sync. */
export class PeerState {
  source: SyncPeer;
  readonly score: PeerScore;
  /** How fast the peer answers. Each late answer doubles how long it is waited for. */
  readonly speed = { answerMs: 0, bytesPerMs: 0, lateCount: 0 };
  /** The passes that failed since a block of this peer was last imported. */
  readonly failedPasses = { forward: 0, backfill: 0 };
  /** Why its last pass failed. */
  failure: Failure | undefined;
  backoffUntilMs = 0;
  /** The peer does not serve the slots below this. */
  lowestServed = 0;
  /** Whether the peer has sent any block, valid or not. */
  hasSent = false;
  /** It is not to be asked again in this sync. */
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
}
