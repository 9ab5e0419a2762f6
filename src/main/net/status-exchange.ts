import { decodeStatusResponse, encodeStatusRequest, type PeerStatus } from "../../index.js";
import { messageOf } from "../../shared/errors.js";
import { readLimited } from "../../shared/files/read-file.js";
import { KIB } from "../../shared/net/limits.js";
import { fetchReportedHead } from "./fetch-blocks.js";
import { findConflict } from "./finality-conflict.js";
import type { NetworkContext } from "./network-context.js";
import type { PeerRecord } from "./peer-record.js";
import { storeReports } from "./peer-reports.js";

/** However many blocks a peer delivers, it is not asked more often than this. */
const MIN_ASK_MS = 50;

async function record(net: NetworkContext, peer: PeerRecord, status: PeerStatus): Promise<void> {
  const { db, peers, sync } = net;
  const { connection } = peer;
  const { root } = status.head;
  if (!peers.trusted.includes(peer)) return peers.update(peer, connection && { status });
  // This comes before a sync learns of the head, so that a backfill need not stop for it.
  if (net.needsVouching) await fetchReportedHead(net, peer, status);
  await net.clock.reported(root, peer.isListed);
  const conflict = await findConflict(db, status, peer.conflict);
  if (peer.connection !== connection) return;
  if (root !== peer.status?.head.root) peer.deliveredMs = performance.now();
  if (!peer.status) sync.backfillDueMs = 0;
  peers.update(peer, { status, conflict, lastError: undefined });
  sync.requested.resolve();
  await storeReports(net);
}

/** Peers send their Status on connecting, and never again unless they are asked. Resolves once the answer is taken in. */
export async function askStatus(net: NetworkContext, peer: PeerRecord): Promise<void> {
  const { db, thread } = net;
  const { connection } = peer;
  if (!connection || performance.now() < connection.nextAskMs) return;
  const nextAskMs = performance.now() + MIN_ASK_MS;
  connection.nextAskMs = Number.POSITIVE_INFINITY;
  try {
    const response = thread.request(peer.id, "status", encodeStatusRequest(db.status()));
    await record(net, peer, decodeStatusResponse(await readLimited(response, 4 * KIB, "a Status")));
  } catch (error) {
    const lastError = `${peer.id} is connected, but tells no Status: ${messageOf(error)}`;
    if (peer.connection === connection && !peer.status) peer.lastError = lastError;
    db.logger.debug(lastError);
  }
  connection.nextAskMs = nextAskMs;
}
