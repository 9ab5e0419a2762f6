import { MAX_REQUEST_BLOCKS, MIB, RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { requireInteger } from "../../shared/errors.js";
import { MAX_PEERS, PeerSet, type SyncPeer } from "./peer-set.js";
import { RangeSync } from "./range-sync.js";
import { SyncContext, type SyncDeps } from "./sync-context.js";
import type { SyncOptions, SyncResult } from "./types.js";

/** The calls of a `Database` that fetch blocks from peers. */
export interface Sync {
  /** Catches up with peers by BlocksByRange, from many at once. Those in a `PeerSet` may change meanwhile. */
  syncFrom(peers: readonly SyncPeer[] | PeerSet, options?: SyncOptions): Promise<SyncResult>;
}

const MAX_SYNCS = 4;

export function createSync(deps: SyncDeps): Sync {
  const limit = deps.calls.limit("syncs", MAX_SYNCS);
  const syncFrom: Sync["syncFrom"] = (peers, options = {}) =>
    deps.calls.stoppable(options.signal, (signal) => {
      const { rangeSlots = 1, timeoutMs = RESPONSE_TIMEOUT_MS, aheadBytes = 128 * MIB } = options;
      requireInteger("the number of peers", [...peers].length, 0, MAX_PEERS);
      requireInteger("rangeSlots", rangeSlots, 1, MAX_REQUEST_BLOCKS);
      requireInteger("timeoutMs", timeoutMs, 1, 3_600_000);
      requireInteger("aheadBytes", aheadBytes, MIB);
      const settings = { ...options, signal, timeoutMs, aheadBytes };
      const sources = peers instanceof PeerSet ? peers : [...peers];
      return new RangeSync(new SyncContext(deps, sources, settings)).run();
    });
  return { syncFrom: (peers, options) => limit.write(() => syncFrom(peers, options)) };
}
