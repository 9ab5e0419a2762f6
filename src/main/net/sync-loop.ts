import type { BlockRef, PeerFault } from "../../index.js";
import { abortable, deferred } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import { supervise } from "../../shared/supervise.js";
import type { NetworkContext } from "./network-context.js";
import { followReportedHeads, forwardHead } from "./reported-heads.js";

/** The wait after a sync that failed and imported nothing. */
const RETRY_MS = 2000;
/** The peers that lacked old blocks a moment ago will hardly have them now. */
const BACKFILL_RETRY_MS = 60_000;

/** Returns whether the sync caught up, or at least imported a block. */
async function syncOnce(context: NetworkContext): Promise<boolean> {
  const { db, peers, sync, needsVouching: announcedOnly, closing: signal } = context;
  const backfill = performance.now() >= sync.backfillDueMs;
  if (backfill) sync.backfillDueMs = performance.now() + BACKFILL_RETRY_MS;
  const onFault = ({ peer, invalid, code, message, slot }: PeerFault): void => {
    const place = slot === undefined ? "" : `, at slot ${slot}`;
    if (invalid) peers.drop(peers.get(peer), `sent an invalid range (${code}: ${message}${place})`);
    else db.logger.debug(`sync from ${peer}: ${code}: ${message}`);
  };
  const onStatus = (progress: typeof sync.progress): void => void Object.assign(sync, { progress });
  const onProgress = async ({ root }: BlockRef): Promise<void> => {
    if (peers.trusted.some(({ status }) => status?.head.root === root))
      await followReportedHeads(context);
    if (root === db.status().head.root) await forwardHead(context);
  };
  const options = { backfill, announcedOnly, signal, onStatus, onFault, onProgress };
  sync.last = await db.syncFrom(peers.forSync, options).finally(() => onStatus(undefined));
  const { outcome, imported, backfilled } = sync.last;
  if (backfilled > 0) sync.backfillDueMs = 0;
  return outcome === "synced" || imported > 0;
}

/** Syncs whenever a peer has sent its Status, which costs nothing if no peer is ahead. */
export function runSyncLoop(context: NetworkContext): Promise<void> {
  const { db, sync, closing: signal } = context;
  const logError = (error: unknown): void => {
    if (!signal.aborted) db.logger.error(`cannot sync: ${messageOf(error)}`);
  };
  const syncUntilStalled = async (): Promise<never> => {
    do {
      await abortable(sync.requested.promise, signal);
      sync.requested = deferred();
    } while (await syncOnce(context).catch(logError));
    throw new Error("the sync made no progress");
  };
  return supervise(syncUntilStalled, { backoff: () => RETRY_MS, signal, shouldRetry: () => true });
}
