import { parseRoot, type Root } from "../../shared/bytes.js";
import { MAX_REQUEST_BLOCKS, MIB, RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { requireInteger, requireKnownNames, VerityError } from "../../shared/errors.js";
import { LOOKUP_BYTES } from "./batch.js";
import { MAX_LOOKUP_BLOCKS } from "./lookup-pass.js";
import { MAX_PEERS, PeerSet, type SyncPeer } from "./peer-set.js";
import { RangeSync } from "./range-sync.js";
import { SyncContext, type SyncDeps } from "./sync-context.js";
import type { FetchOptions, FetchResult, SyncOptions, SyncResult } from "./types.js";

/** The calls of a `Database` that fetch blocks from peers. */
export interface Sync {
  /** Catches up with peers by BlocksByRange, from many at once. Those in a `PeerSet` may change meanwhile. */
  syncFrom(peers: readonly SyncPeer[] | PeerSet, options?: SyncOptions): Promise<SyncResult>;
  /**
   * Fetches a block from one peer by root, with up to 31 ancestors that are missing, and imports them
   * ahead of any sync. Bad input from the peer never makes it throw.
   */
  fetchBlock(root: Root, peer: SyncPeer, options?: FetchOptions): Promise<FetchResult>;
}

const MAX_SYNCS = 4;
const MAX_FETCHES = 512;
/** Room for the longest lookup of real blocks. */
const FETCH_BYTES = MAX_LOOKUP_BLOCKS * LOOKUP_BYTES;

const FETCH_OPTIONS: (keyof FetchOptions)[] = ["announcedOnly", "signal"];
const SYNC_OPTIONS: (keyof SyncOptions)[] = [
  ...FETCH_OPTIONS,
  "backfill",
  "rangeSlots",
  "timeoutMs",
  "aheadBytes",
  "onProgress",
  "onStatus",
  "onFault",
];

export function createSync(deps: SyncDeps): Sync {
  const limit = deps.calls.limit("syncs", MAX_SYNCS);
  const syncFrom: Sync["syncFrom"] = (peers, options = {}) =>
    deps.calls.stoppable(options.signal, (signal) => {
      requireKnownNames("option of syncFrom", options, SYNC_OPTIONS);
      const { rangeSlots = 1, timeoutMs = RESPONSE_TIMEOUT_MS, aheadBytes = 128 * MIB } = options;
      requireInteger("the number of peers", [...peers].length, 0, MAX_PEERS);
      requireInteger("rangeSlots", rangeSlots, 1, MAX_REQUEST_BLOCKS);
      requireInteger("timeoutMs", timeoutMs, 1, 3_600_000);
      requireInteger("aheadBytes", aheadBytes, MIB);
      const settings = { ...options, signal, timeoutMs, aheadBytes };
      const sources = peers instanceof PeerSet ? peers : [...peers];
      return new RangeSync(new SyncContext(deps, sources, settings)).run();
    });
  const fetches = deps.calls.limit("fetches", MAX_FETCHES);
  const fetchBlock: Sync["fetchBlock"] = (root, peer, options = {}) =>
    deps.calls.stoppable(options.signal, (signal) => {
      requireKnownNames("option of fetchBlock", options, FETCH_OPTIONS);
      if (!peer.requestRoots || !peer.status)
        throw new VerityError(
          "INVALID_ARGUMENT",
          "a fetch needs a peer with a status and requestRoots",
        );
      const limits = { timeoutMs: RESPONSE_TIMEOUT_MS, aheadBytes: FETCH_BYTES };
      const settings = { ...limits, announcedOnly: options.announcedOnly, signal, isLookup: true };
      return new RangeSync(new SyncContext(deps, [peer], settings)).lookUp(parseRoot(root));
    });
  return {
    syncFrom: (peers, options) => limit.write(() => syncFrom(peers, options)),
    fetchBlock: (root, peer, options) => fetches.write(() => fetchBlock(root, peer, options)),
  };
}
