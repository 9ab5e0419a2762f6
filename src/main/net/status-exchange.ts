import {
  decodeStatusResponse,
  encodeStatusRequest,
  type PeerStatus,
  type Root,
} from "../../index.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { messageOf } from "../../shared/errors.js";
import { KIB } from "../../shared/net/limits.js";
import { readLimited } from "../files/read-limited.js";
import { findConflict } from "./finality-conflict.js";
import type { NetworkContext } from "./network-context.js";
import type { PeerRecord } from "./peer-record.js";
import { followReportedHeads } from "./reported-heads.js";

/** However many blocks a peer delivers, it is not asked more often than this. */
const MIN_ASK_MS = 50;

/** Runs before a sync learns of a head, so that it does not fetch a block that gossip brought. */
type OnHead = (head: Root) => Promise<void>;

async function record(
  context: NetworkContext,
  peer: PeerRecord,
  status: PeerStatus,
  onHead: OnHead,
): Promise<void> {
  const { db, peers, clock, sync } = context;
  const { connection } = peer;
  if (!peers.trusted.includes(peer))
    return peers.update(Object.assign(peer, connection && { status }));
  await onHead(status.head.root);
  await clock.reported(status.head.root, peer.isListed);
  const conflict = await findConflict(db, status, peer.conflict);
  if (peer.connection !== connection) return;
  if (status.head.root !== peer.status?.head.root) peer.deliveredMs = performance.now();
  if (!peer.status) sync.backfillDueMs = 0;
  peers.update(Object.assign(peer, { status, conflict, lastError: undefined }));
  sync.requested.resolve();
  await followReportedHeads(context);
}

/** Peers tell their Status on connecting, and never again unless they are asked. Resolves once the answer is taken in. */
export async function askStatus(
  context: NetworkContext,
  peer: PeerRecord,
  onHead: OnHead,
): Promise<void> {
  const { db, thread } = context;
  if (peer.asked.isOpen || performance.now() - peer.asked.atMs < MIN_ASK_MS) return;
  const asked = { atMs: performance.now(), isOpen: true };
  peer.asked = asked;
  try {
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const response = thread.request(peer.id, "status", encodeStatusRequest(db.status()), signal);
    const bytes = await readLimited(response, 4 * KIB, "a Status");
    await record(context, peer, decodeStatusResponse(bytes), onHead);
  } catch (error) {
    const lastError = `${peer.id} is connected, but tells no Status: ${messageOf(error)}`;
    if (peer.connection && !peer.status && peer.asked === asked) peer.lastError = lastError;
    db.logger.debug(lastError);
  } finally {
    asked.isOpen = false;
  }
}
