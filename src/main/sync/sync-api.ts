import type { CallLimiter } from "../chain/api-call-limiter.js";
import type { PeerSet, SyncPeer } from "./peer-set.js";
import { RangeSync } from "./range-sync.js";
import { SyncContext, type SyncContextDeps } from "./sync-context.js";
import type { SyncOptions, SyncResult } from "./types.js";

/** The calls of a `Database` that fetch blocks from peers. */
export interface Sync {
  /** Catches up with peers by BlocksByRange, from many at once. Those in a `PeerSet` may change meanwhile. */
  syncFrom(peers: readonly SyncPeer[] | PeerSet, options?: SyncOptions): Promise<SyncResult>;
}

export interface SyncDeps extends SyncContextDeps {
  readonly calls: CallLimiter;
}

const MAX_SYNCS = 4;

export function createSync(deps: SyncDeps): Sync {
  const { calls } = deps;
  const limit = calls.limit("syncs", MAX_SYNCS);
  return {
    syncFrom: (peers, options = {}) =>
      limit.write(() =>
        calls.stoppable(options.signal, (signal) =>
          new RangeSync(new SyncContext(deps, peers, options, signal)).run(),
        ),
      ),
  };
}
