import type { PeerFault, PeerStatus, Root } from "../../index.js";
import { abortable, ignore } from "../../shared/async/promises.js";
import { messageOf } from "../../shared/errors.js";
import { transferCopy } from "../../shared/threads/rpc.js";
import type { NetworkContext } from "./network-context.js";
import type { PeerRecord } from "./peer-record.js";

/** A head that is older than this is not forwarded. */
const RECENT_SLOTS = 64;

/** Sends the head to the mesh, unless gossipsub is about to. Some clients learn of blocks in no other way. */
export async function forwardHead({ db, thread, awaitedBlocks }: NetworkContext): Promise<void> {
  const { slot, root } = db.status().head;
  if (db.currentSlot() - slot > RECENT_SLOTS || awaitedBlocks.has(root)) return;
  const ssz = (await db.getBlock(root))?.ssz;
  if (ssz) thread.notify((api) => api.forward(transferCopy(ssz)));
}

// Decides when to ask which peer for a block by root. The database does the fetching.
/** A peer that never answers can stall at most this many fetches. */
const FETCHES_PER_PEER = 2;
/** A head that is further above ours is left to a range sync. */
const MAX_FETCHED_SLOTS = 8;
/** How long a fetch may keep another peer, and then the range sync, from being asked. */
const PATIENCE_MS = 500;

function blame({ peers }: NetworkContext, peer: PeerRecord, fault: PeerFault): void {
  if (fault.code === "BLOCK_OUTSIDE_REQUEST")
    peers.punish(peer, "sent a block that was not asked for");
  else if (fault.code === "DECODE_ERROR" || fault.code === "UNSUPPORTED_FORK")
    peers.punish(peer, "sent a block that does not decode");
  else if (fault.invalid) peers.countInvalid(peer, "block", fault);
}

async function fetchFrom(
  net: NetworkContext,
  peer: PeerRecord,
  root: Root,
  status: PeerStatus,
): Promise<void> {
  const { db, peers, metrics, needsVouching: announcedOnly, closing: signal } = net;
  // Without its score, since an honest peer may serve by root a block that it has not checked.
  const source = peers.sourceOf(peer, status);
  const { imported, faults } = await db.fetchBlock(root, source, { announcedOnly, signal });
  for (const fault of faults) blame(net, peer, fault);
  if (imported === 0) return;
  metrics.fetched.inc(imported);
  peer.score.reward(1);
  peer.deliveredMs = performance.now();
  const { head, justified, finalized } = db.status();
  db.logger.info(
    `imported block ${root} from ${peer.id}; head ${head.slot}, justified ${justified.slot}, finalized ${finalized.slot}`,
  );
  await forwardHead(net);
}

/** Starts a fetch, and returns it, unless this peer is not to be asked now. */
function startFetch(
  net: NetworkContext,
  peer: PeerRecord,
  root: Root,
  status: PeerStatus,
): Promise<void> | undefined {
  const { db, sync, askedRoots, fetches } = net;
  // Ranges bring many missing blocks far sooner than one request for each.
  if (sync.progress?.phase === "forward" && sync.progress.blocksPerSecond > 0) return undefined;
  if (peer.openFetches >= FETCHES_PER_PEER || askedRoots.has(peer.id + root)) return undefined;
  askedRoots.set(peer.id + root, true);
  peer.openFetches++;
  const fetch = fetchFrom(net, peer, root, status)
    .catch((error) => db.logger.debug(`no block ${root} from ${peer.id}: ${messageOf(error)}`))
    .finally(() => {
      peer.openFetches--;
      if (fetches.get(root) === fetch) fetches.delete(root);
    });
  fetches.set(root, fetch);
  return fetch;
}

/** Fetches the head of a Status that has just come, which is how a node without a verifier follows. */
export async function fetchReportedHead(
  net: NetworkContext,
  peer: PeerRecord,
  status: PeerStatus,
): Promise<void> {
  const { db, fetches } = net;
  const { slot, root } = status.head;
  const briefly = async (fetch: Promise<void> | undefined): Promise<void> =>
    fetch && abortable(fetch, AbortSignal.timeout(PATIENCE_MS)).catch(ignore);
  const { head, finalized } = db.status();
  if (slot <= finalized.slot || slot > head.slot + MAX_FETCHED_SLOTS) return;
  await briefly(fetches.get(root));
  if (!(await db.getHeader(root))) await briefly(startFetch(net, peer, root, status));
}

/** For a block that a waiting message names. Returns whether the peer is asked. */
export function fetchMissingBlock(net: NetworkContext, peer: PeerRecord, root: Root): boolean {
  // It may be that no peer has accepted that block. If one has, its Status will name it.
  if (net.needsVouching) return false;
  // Some peers send no Status, and this request needs none.
  return startFetch(net, peer, root, peer.status ?? net.db.status()) !== undefined;
}

/** Asks another peer for each block that is still missing. */
export function fetchMissingBlocks(net: NetworkContext): void {
  const sources = net.peers.trusted.filter(({ conflict }) => !conflict);
  for (const root of net.db.missingRoots())
    sources.some((peer) => fetchMissingBlock(net, peer, root));
}
