import type { BlockRef } from "../../index.js";
import { pause } from "../../shared/async/retry.js";
import { sameBytes } from "../../shared/bytes.js";
import { messageOf } from "../../shared/errors.js";
import { schemeOfAttestation } from "../../shared/ssz/values.js";
import { fetchMissingBlock, forwardHead } from "./fetch-blocks.js";
import type { NetworkContext } from "./network-context.js";
import type { Message } from "./peer-record.js";
import { askStatus } from "./status-exchange.js";

/** A peer needs about 150 ms to verify a block that it has forwarded. These add up to two seconds. */
const STATUS_WAITS_MS = [0, 100, 100, 100, 150, 150, 200, 400, 800];
/** Gossipsub forgets a message after six heartbeats of 700 ms, and then forwards nothing. */
const VERDICT_MS = 3000;

/** Passes a message to the database, and fetches the block that it waits for. */
async function submit(net: NetworkContext, { peer, kind, ssz }: Message): Promise<boolean> {
  const options = { source: peer.id, client: peer.client, keepSignature: net.keepSignature };
  const { verdict, missingRoot, ...fault } = await net.db.receiveGossip(kind, ssz, options);
  if (kind === "attestation") peer.voteScheme = schemeOfAttestation(ssz.length) ?? peer.voteScheme;
  if (verdict === "reject") net.peers.countInvalid(peer, kind, fault);
  if (verdict === "accept" && kind === "block") peer.deliveredMs = performance.now();
  // Whoever sent the message has the block, or will soon.
  if (missingRoot) fetchMissingBlock(net, peer, missingRoot);
  return verdict === "accept";
}

/** Asks the sender for its Status until that has brought the block in. Returns the stored bytes. */
async function awaitImport(
  net: NetworkContext,
  { peer }: Message,
  { root }: BlockRef,
): Promise<Uint8Array | undefined> {
  const { db, closing, awaitedBlocks } = net;
  awaitedBlocks.add(root);
  try {
    for (const waitMs of STATUS_WAITS_MS) {
      if (waitMs > 0) await pause(waitMs, closing);
      if (closing.aborted) break;
      await askStatus(net, peer);
      if (await db.getHeader(root)) break;
    }
  } finally {
    awaitedBlocks.delete(root);
  }
  return (await db.getBlock(root))?.ssz;
}

/**
 * Other clients forward gossip before they check it, and no root covers a proof. So without a
 * verifier a gossiped block is never stored: it only says that it is time to ask for a Status.
 */
async function receiveUnverifiable(
  net: NetworkContext,
  message: Message,
  block: BlockRef,
): Promise<boolean> {
  const { db } = net;
  const { peer, ssz } = message;
  if (await db.getHeader(block.root)) return false;
  const startedMs = performance.now();
  const stored = await awaitImport(net, message, block);
  if (!stored) {
    // A block that is never imported would otherwise be rejected without a trace.
    await db
      .checkBlock(ssz, { source: peer.id, client: peer.client })
      .catch((error) => db.logger.debug(`a block from ${peer.id} fails: ${messageOf(error)}`));
    return false;
  }
  if (sameBytes(stored, ssz) && performance.now() - startedMs < VERDICT_MS) return true;
  await forwardHead(net);
  return false;
}

/** Returns whether gossipsub is to forward the message. */
export function receiveGossip(net: NetworkContext, message: Message): Promise<boolean> {
  const block = message.kind === "block" ? net.db.announceBlock(message.ssz) : undefined;
  if (block) net.clock.arrived(block);
  return block && net.needsVouching
    ? receiveUnverifiable(net, message, block)
    : submit(net, message);
}
