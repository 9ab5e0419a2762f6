import { ignore } from "../../../shared/async/promises.js";
import { parseRoot, type Root } from "../../../shared/bytes.js";
import { MAX_REQUEST_BLOCKS, MIB, RESPONSE_TIMEOUT_MS } from "../../../shared/constants.js";
import { requireInteger, requireKnownNames, VerityError } from "../../../shared/errors.js";
import type { Logger } from "../../../shared/telemetry.js";
import { payloadOf } from "../../../shared/wire/chunks.js";
import type { CallLimiter } from "../../engine/call-limiter.js";
import type { HistoryOutlook } from "../../engine/chain/history/history-outlook.js";
import { callListener } from "../../engine/events.js";
import type { Ingest } from "../../engine/ingest/ingest.js";
import type { ReceivedChunk } from "../../engine/ingest/response-reader.js";
import type { BufferPool } from "../../engine/pool/buffer-pool.js";
import type { EventBus } from "../events.js";
import { LOOKUP_BYTES } from "./batch.js";
import { download } from "./download.js";
import type { ImportChunks } from "./importer.js";
import type { LocalChain } from "./local-chain.js";
import { MAX_LOOKUP_BLOCKS } from "./lookup-pass.js";
import { MAX_PEERS, PeerSet, type SyncPeer } from "./peer-set.js";
import { RangeSync, type SyncSettings } from "./range-sync.js";
import type { SyncActivity } from "./sync-activity.js";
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

export interface SyncApiDeps {
  readonly calls: CallLimiter;
  readonly chain: LocalChain;
  readonly ingest: Ingest;
  readonly buffers: BufferPool;
  readonly activity: SyncActivity;
  readonly outlook: HistoryOutlook;
  readonly events: EventBus;
  readonly logger: Logger;
}

function checkOptions(options: SyncOptions): Omit<SyncSettings, "signal"> {
  requireKnownNames("option of syncFrom", options, SYNC_OPTIONS);
  const { rangeSlots, timeoutMs = RESPONSE_TIMEOUT_MS, aheadBytes = 128 * MIB } = options;
  if (rangeSlots !== undefined) requireInteger("rangeSlots", rangeSlots, 1, MAX_REQUEST_BLOCKS);
  requireInteger("timeoutMs", timeoutMs, 1, 3_600_000);
  requireInteger("aheadBytes", aheadBytes, MIB);
  return { ...options, timeoutMs, aheadBytes };
}

export function createSync(deps: SyncApiDeps): Sync {
  const { calls, chain, ingest, buffers, activity, outlook, events, logger } = deps;
  const syncs = calls.limit("syncs", MAX_SYNCS);
  const fetches = calls.limit("fetches", MAX_FETCHES);

  function onRejected(chunk: ReceivedChunk, error: unknown, { id, client }: SyncPeer): void {
    let ssz: Uint8Array;
    try {
      ssz = payloadOf(chunk.buffer.bytes, chunk);
    } catch {
      // A chunk that does not unpack holds no block.
      return;
    }
    events.emitIfRejected(ssz, error, { peer: id, client });
  }

  /** A lookup fetches a block that the node needs now, so its import does not queue behind ranges. */
  async function withSync<T>(
    peers: readonly SyncPeer[] | PeerSet,
    settings: SyncSettings,
    run: (sync: RangeSync) => Promise<T>,
  ): Promise<T> {
    const { signal, isLookup } = settings;
    const importChunks: ImportChunks = (source, onProgress) =>
      ingest.importChunks(source, { signal, isLookup, onProgress });
    const onNewerBlocks = (): void => activity.movedHead(sync);
    const functions = { download, importChunks, onRejected, onNewerBlocks };
    const sync = new RangeSync({ chain, buffers, ...functions }, peers, settings);
    // Gossip may bring the head that the sync is waiting for.
    const unsubscribeChain = events.on("block", sync.wake);
    const unsubscribeHistory = events.on("historyChanged", sync.wake);
    const unsubscribePeers = peers instanceof PeerSet ? peers.onChange(sync.wake) : ignore;
    const endBackfill = settings.backfill ? outlook.expectBackfill() : ignore;
    try {
      return await run(sync);
    } finally {
      endBackfill();
      unsubscribeChain();
      unsubscribeHistory();
      unsubscribePeers();
      activity.ended(sync);
    }
  }

  function guarded<Detail>(
    name: string,
    listener: ((detail: Detail) => void) | undefined,
  ): typeof listener {
    return listener && ((detail) => callListener(logger, name, listener, detail));
  }

  const syncFrom: Sync["syncFrom"] = (peers, options = {}) =>
    calls.stoppable(options.signal, (signal) => {
      const settings = {
        ...checkOptions(options),
        signal,
        onProgress: guarded("progress", options.onProgress),
        onStatus: guarded("status", options.onStatus),
        onFault: guarded("fault", options.onFault),
      };
      requireInteger("the number of peers", [...peers].length, 0, MAX_PEERS);
      return withSync(peers instanceof PeerSet ? peers : [...peers], settings, (sync) =>
        sync.run(),
      );
    });

  const fetchBlock: Sync["fetchBlock"] = (root, peer, options = {}) =>
    calls.stoppable(options.signal, (signal) => {
      requireKnownNames("option of fetchBlock", options, FETCH_OPTIONS);
      if (!peer.requestRoots || !peer.status)
        throw new VerityError(
          "INVALID_ARGUMENT",
          "a fetch needs a peer with a status and requestRoots",
        );
      const limits = { timeoutMs: RESPONSE_TIMEOUT_MS, aheadBytes: FETCH_BYTES };
      const settings = { ...limits, announcedOnly: options.announcedOnly, signal, isLookup: true };
      return withSync([peer], settings, (sync) => sync.lookUp(parseRoot(root)));
    });

  return {
    syncFrom: (peers, options) => syncs.write(() => syncFrom(peers, options)),
    fetchBlock: (root, peer, options) => fetches.write(() => fetchBlock(root, peer, options)),
  };
}
