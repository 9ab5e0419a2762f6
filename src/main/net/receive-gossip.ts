import { messageOf } from "../../shared/errors.js";
import { pause } from "../../shared/retry.js";
import type { NetworkContext } from "./network-context.js";
import type { Message } from "./peer-record.js";
import { askStatus } from "./status-exchange.js";
import { submit, submitChain } from "./submit-gossip.js";
import { blockIn } from "./unvouched-blocks.js";

/** A peer needs about 150 ms to verify a block that it has forwarded. These add up to two seconds. */
const STATUS_WAITS_MS = [0, 100, 100, 100, 150, 150, 200, 400, 800];

/** Returns whether the message was accepted. Without a verifier, a block waits for its sender's Status. */
export async function receiveGossip(net: NetworkContext, message: Message): Promise<boolean> {
  const [{ db, closing, unvouched }, { peer, ssz }] = [net, message];
  const block = blockIn(message);
  if (block) net.clock.arrived(block);
  if (!block || !net.needsVouching) return submit(net, message);
  if (await db.getHeader(block.root)) return false;
  await submitChain(net, unvouched.add(block));
  for (const waitMs of STATUS_WAITS_MS) {
    if (waitMs > 0) await pause(waitMs, closing);
    if (!unvouched.vouchedFor.has(block.root) && !closing.aborted) await askStatus(net, peer);
    if (unvouched.vouchedFor.has(block.root)) return block.isAccepted ?? false;
  }
  block.isAwaited = false;
  // A block that is never imported would otherwise be rejected without a trace.
  await db
    .checkBlock(ssz, { source: peer.id, client: peer.client })
    .catch((error) => db.logger.debug(`a block from ${peer.id} fails: ${messageOf(error)}`));
  return false;
}
