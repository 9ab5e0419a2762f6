import { messageOf } from "../../shared/errors.js";
import { pause } from "../../shared/retry.js";
import type { NetworkContext } from "./network-context.js";
import type { Message } from "./peer-record.js";
import { askStatus } from "./status-exchange.js";
import { blockIn, submit } from "./submit-gossip.js";
import type { HeldBlock } from "./unvouched-blocks.js";

/** A peer needs about 150 ms to verify a block that it has forwarded. These add up to two seconds. */
const STATUS_WAITS_MS = [0, 100, 100, 100, 150, 150, 200, 400, 800];

/** Returns whether the message was accepted. Without a verifier, a block waits for its sender's Status. */
export async function receiveGossip(net: NetworkContext, message: Message): Promise<boolean> {
  const [{ db, closing }, { peer, kind, ssz }] = [net, message];
  // What does not decode goes on to be rejected.
  const block = kind === "block" ? blockIn(ssz) : undefined;
  if (block) net.clock.arrived(block);
  if (!block || !net.needsVouching) return submit(net, message);
  if (await db.getHeader(block.root)) return false;
  const held: HeldBlock = { ...message, parentRoot: block.parentRoot };
  net.unvouched.hold(block.root, held);
  for (const waitMs of STATUS_WAITS_MS) {
    if (waitMs > 0) await pause(waitMs, closing);
    if (!held.isAccepted && !closing.aborted) await askStatus(net, peer);
    if (held.isAccepted) return held.isAccepted;
  }
  held.isLate = true;
  // A block that is never imported would otherwise be rejected without a trace.
  await db
    .checkBlock(ssz, { source: peer.id, client: peer.client })
    .catch((error) => db.logger.debug(`a block from ${peer.id} fails: ${messageOf(error)}`));
  return false;
}
