import { transferCopy } from "../../shared/net/transfer-copy.js";
import type { NetworkContext } from "./network-context.js";

/** A head that is older than this is not forwarded. */
const RECENT_SLOTS = 64;

/** Unverified votes may choose among the heads that listed peers report, and no other. */
export async function followReportedHeads({
  db,
  peers,
  needsVouching,
}: NetworkContext): Promise<void> {
  if (!needsVouching) return;
  for (const peer of peers.trusted) {
    const root = peer.status?.head.root;
    if (root && root !== peer.storedHead && (await db.getHeader(root))) peer.storedHead = root;
  }
  const roots = peers.trusted.flatMap(({ storedHead }) => storedHead ?? []);
  if (roots.length > 0) await db.restrictHead(roots);
}

/** For a head that gossipsub has not forwarded. Some clients learn of blocks in no other way. */
export async function forwardHead({ db, thread }: NetworkContext): Promise<void> {
  const isRecent = db.currentSlot() - db.status().head.slot <= RECENT_SLOTS;
  const ssz = isRecent ? (await db.getBlock("head"))?.ssz : undefined;
  if (ssz) thread.notify((api) => api.forward(transferCopy(ssz)));
}
