import type { Database, SyncProgress, SyncResult } from "../../index.js";
import type { Deferred } from "../../shared/async.js";
import type { ClockCheck } from "./clock-check.js";
import type { Link } from "./link.js";
import type { NetworkMetrics } from "./metrics.js";
import type { Peers } from "./peers.js";

/** What the network's code on the main thread shares. */
export interface NodeParts {
  readonly db: Database;
  readonly closing: AbortSignal;
  /** Whether a block waits until a listed peer's Status vouches for it. */
  readonly needsVouching: boolean;
  readonly keepSignature: boolean;
  readonly link: Link;
  readonly metrics: NetworkMetrics;
  readonly peers: Peers;
  readonly clock: ClockCheck;
  /** `news` starts the next sync. `progress` is of the one that runs, and `last` of the one before. */
  readonly sync: {
    news: Deferred<void>;
    backfillDueMs: number;
    progress?: SyncProgress;
    last?: SyncResult;
  };
}
