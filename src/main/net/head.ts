import { movedCopy } from "../../shared/net/moved-copy.js";
import type { NodeParts } from "./parts.js";

/** An older head is no news to the mesh. */
const RECENT_SLOTS = 64;

/** Unverified votes may choose among the heads that listed peers report, and no other. */
export async function followReportedHeads({ db, peers, needsVouching }: NodeParts): Promise<void> {
  if (!needsVouching) return;
  for (const peer of peers.believed) {
    const root = peer.status?.head.root;
    if (root && root !== peer.storedHead && (await db.getHeader(root))) peer.storedHead = root;
  }
  const roots = peers.believed.flatMap(({ storedHead }) => storedHead ?? []);
  if (roots.length > 0) await db.restrictHead(roots);
}

/** For a head that gossipsub has not forwarded. Some clients learn of blocks in no other way. */
export async function passOnHead({ db, link }: NodeParts): Promise<void> {
  const isRecent = db.currentSlot() - db.status().head.slot <= RECENT_SLOTS;
  const ssz = isRecent ? (await db.getBlock("head"))?.ssz : undefined;
  if (ssz) link.tell((api) => api.forward(movedCopy(ssz)));
}
