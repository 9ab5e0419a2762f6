import {
  type BlockRef,
  type CheckpointUrl,
  MIN_SLOTS_FOR_BLOCK_REQUESTS,
  type PeerFault,
} from "../../index.js";
import { abortable, deferred } from "../../shared/async/promises.js";
import { pause } from "../../shared/async/retry.js";
import { messageOf } from "../../shared/errors.js";
import { BackfillNotice } from "./backfill-notice.js";
import { forwardHead } from "./fetch-blocks.js";
import type { NetworkContext } from "./network-context.js";
import { storeReports } from "./peer-reports.js";

/** The wait after a sync that failed and imported nothing. */
const RETRY_MS = 2000;
/** Peers that lacked old blocks a moment ago are unlikely to have them now. */
const BACKFILL_RETRY_MS = 60_000;
/** A checkpoint takes megabytes, so a server whose checkpoint did not help is not asked again at once. */
const MOVE_RETRY_SLOTS = 8;

/** A move loses nothing, so past the slots that peers must serve, one refusal outweighs peers that only fail. */
function isCutOff({ db, sync: { last } }: NetworkContext): boolean {
  if (last?.outcome !== "stalled") return last?.outcome === "checkpoint-required";
  const isOld = last.head.slot < db.currentSlot() - MIN_SLOTS_FOR_BLOCK_REQUESTS;
  return isOld && last.faults.some(({ code }) => code === "RESOURCE_UNAVAILABLE");
}

/** Returns whether the database has moved. */
async function moveToCheckpoint(net: NetworkContext, source: CheckpointUrl): Promise<boolean> {
  const { db, sync, closing: signal } = net;
  try {
    const { moved, slot } = await db.moveToCheckpoint(source, { signal });
    sync.moveFailure = moved ? undefined : `the server's checkpoint is only at slot ${slot}`;
    return moved;
  } catch (error) {
    signal.throwIfAborted();
    sync.moveFailure = `the checkpoint cannot be used: ${messageOf(error)}`;
    return false;
  }
}

/** Returns whether the sync caught up, or at least imported a block. */
async function syncOnce(net: NetworkContext, notice: BackfillNotice): Promise<boolean> {
  const { db, peers, sync, needsVouching: announcedOnly, closing: signal } = net;
  const backfill = performance.now() >= sync.backfillDueMs;
  if (backfill) sync.backfillDueMs = performance.now() + BACKFILL_RETRY_MS;
  const onFault = ({ peer, invalid, code, message, slot }: PeerFault): void => {
    const place = slot === undefined ? "" : `, at slot ${slot}`;
    // A peer may send several invalid things before it is gone.
    if (invalid && !peers.get(peer).lastError)
      peers.drop(peers.get(peer), `sent an invalid range (${code}: ${message}${place})`);
    else db.logger.debug(`sync from ${peer}: ${code}: ${message}`);
  };
  const onStatus = (progress: typeof sync.progress): void => void Object.assign(sync, { progress });
  const onProgress = async ({ root }: BlockRef): Promise<void> => {
    if (peers.trusted.some(({ status }) => status?.head.root === root)) await storeReports(net);
    if (root === db.status().head.root) await forwardHead(net);
  };
  const options = { backfill, announcedOnly, signal, onStatus, onFault, onProgress };
  sync.last = await db.syncFrom(peers.forSync, options).finally(() => onStatus(undefined));
  const { outcome, imported, backfilled } = sync.last;
  if (backfill) notice.afterBackfill(sync.last, sync.backfillDueMs > 0);
  if (backfilled > 0) sync.backfillDueMs = 0;
  return outcome === "synced" || imported > 0;
}

/** Syncs whenever a peer has sent its Status, which costs nothing if no peer is ahead. */
export async function runSyncLoop(net: NetworkContext): Promise<void> {
  const { db, peers, sync, checkpoint, closing } = net;
  const notice = new BackfillNotice(db, peers);
  if (db.verifies || peers.listed.length > 0) notice.give();
  let checkpointSlot = db.status().checkpoint.slot;
  // The embedding program may move the database too.
  const unlisten = db.on("finalized", () => {
    if (db.status().checkpoint.slot === checkpointSlot) return;
    checkpointSlot = db.status().checkpoint.slot;
    notice.give();
    Object.assign(sync, { last: undefined, backfillDueMs: 0 });
    sync.requested.resolve();
  });
  let moveDueMs = 0;
  while (!closing.aborted) {
    try {
      await abortable(sync.requested.promise, closing);
      sync.requested = deferred();
      if (await syncOnce(net, notice)) continue;
      if (checkpoint && isCutOff(net) && performance.now() >= moveDueMs) {
        moveDueMs = performance.now() + MOVE_RETRY_SLOTS * db.slotMs;
        if (await moveToCheckpoint(net, checkpoint)) continue;
      }
    } catch (error) {
      if (!closing.aborted) db.logger.error(`cannot sync: ${messageOf(error)}`);
    }
    await pause(RETRY_MS, closing);
  }
  unlisten();
}
