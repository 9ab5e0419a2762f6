import type { CallGate } from "../chain/call-gate.js";
import { listerOf, type PeerSet, type SyncPeer } from "./peer-set.js";
import { RangeSync } from "./range-sync.js";
import { Session, type SessionParts } from "./session.js";
import type { SyncOptions, SyncResult } from "./sync-result.js";

/** The calls of a `Database` that fetch blocks from peers. */
export interface Sync {
  /** Catches up with peers by BlocksByRange, from many at once. Those in a `PeerSet` may change meanwhile. */
  syncFrom(peers: readonly SyncPeer[] | PeerSet, options?: SyncOptions): Promise<SyncResult>;
}

export interface SyncParts extends SessionParts {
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
          new RangeSync(new Session(parts, listerOf(peers), options, signal)).run(),
        ),
      ),
  };
}
