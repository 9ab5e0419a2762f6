import { transferCopy } from "../../shared/net/transfer-copy.js";
import type { NetworkContext } from "./network-context.js";

/** A head that is older than this is not forwarded. */
const RECENT_SLOTS = 64;

/** Sends the head to the mesh, unless gossipsub is about to. Some clients learn of blocks in no other way. */
export async function forwardHead({ db, thread, awaitedBlocks }: NetworkContext): Promise<void> {
  const { slot, root } = db.status().head;
  if (db.currentSlot() - slot > RECENT_SLOTS || awaitedBlocks.has(root)) return;
  const ssz = (await db.getBlock(root))?.ssz;
  if (ssz) thread.notify((api) => api.forward(transferCopy(ssz)));
}
