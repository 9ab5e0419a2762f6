import type { CallGate } from "../chain/call-gate.js";
import type { PeerSet, SyncPeer } from "./peer-set.js";
import { RangeSync, type RangeSyncParts } from "./range-sync.js";
import type { SyncOptions, SyncResult } from "./sync-result.js";

/** The calls of a `Database` that fetch blocks from peers. */
export interface Sync {
  /** Catches up with peers by BlocksByRange, from many at once. Those in a `PeerSet` may change meanwhile. */
  syncFrom(peers: readonly SyncPeer[] | PeerSet, options?: SyncOptions): Promise<SyncResult>;
}

export interface SyncParts extends RangeSyncParts {
  readonly gate: CallGate;
}

const MAX_SYNCS = 4;

export function createSync(parts: SyncParts): Sync {
  const { gate } = parts;
  const lane = gate.lane("syncs", MAX_SYNCS);
  return {
    syncFrom: (peers, options = {}) =>
      lane.write(() =>
        gate.stoppable(options.signal, (signal) =>
          new RangeSync(parts, peers, options, signal).run(),
        ),
      ),
  };
}
