import type { LRUCache } from "lru-cache";
import type { CheckpointUrl, Database, Root, SyncProgress, SyncResult } from "../../index.js";
import type { Deferred } from "../../shared/async/promises.js";
import type { ClockCheck } from "./clock-check.js";
import type { NetworkMetrics } from "./metrics.js";
import type { NetworkThread } from "./network-thread.js";
import type { PeerTable } from "./peer-table.js";

/** What the network's code on the main thread shares. */
export interface NetworkContext {
  readonly db: Database;
  readonly closing: AbortSignal;
  /** Whether a block is taken only once a listed peer's Status vouches for it. */
  readonly needsVouching: boolean;
  readonly keepSignature: boolean;
  readonly checkpoint: CheckpointUrl | undefined;
  readonly thread: NetworkThread;
  readonly metrics: NetworkMetrics;
  readonly peers: PeerTable;
  readonly clock: ClockCheck;
  /** The gossiped blocks that gossipsub will forward if the same bytes are imported in time. */
  readonly awaitedBlocks: Set<Root>;
  /** The newest fetch of each block that is being fetched. */
  readonly fetches: Map<Root, Promise<void>>;
  /** Each peer id and root that was fetched lately. */
  readonly askedRoots: LRUCache<string, true>;
  /** Resolving `requested` starts the next sync, and `last` is the result of the previous one. */
  readonly sync: {
    requested: Deferred<void>;
    backfillDueMs: number;
    progress?: SyncProgress;
    last?: SyncResult;
    /** Why the last move to a checkpoint did not help. */
    moveFailure?: string;
  };
}
