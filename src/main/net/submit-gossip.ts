import {
  decodeResponse,
  encodeBlocksByRootRequest,
  identifyBlock,
  type Root,
} from "../../index.js";
import { asBuffer } from "../../shared/bytes.js";
import { messageOf } from "../../shared/errors.js";
import { proofOf, splitSignedBlock } from "../../shared/ssz/block-bytes.js";
import type { NetworkContext } from "./network-context.js";
import type { Message, PeerRecord } from "./peer-record.js";
import { forwardHead } from "./reported-heads.js";

/** A peer that leaves its requests open stalls no more than these. */
const FETCHES_PER_PEER = 2;

export function blockIn(ssz: Uint8Array): ReturnType<typeof identifyBlock> | undefined {
  try {
    return identifyBlock(ssz);
  } catch {
    return undefined;
  }
}

/** Passes a message to the database, and fetches the block that it waits for. Returns whether it was accepted. */
export async function submit(net: NetworkContext, { peer, kind, ssz }: Message): Promise<boolean> {
  const options = { source: peer.id, client: peer.client, keepSignature: net.keepSignature };
  const { verdict, missingRoot, ...fault } = await net.db.receiveGossip(kind, ssz, options);
  if (verdict === "reject") net.peers.countInvalid(peer, kind, fault);
  if (verdict === "accept" && kind === "block") peer.deliveredMs = performance.now();
  // The sender has the block, or will soon. But a vote may name one that no peer has accepted.
  if (missingRoot && (kind === "block" || !net.needsVouching)) fetchBlock(net, peer, missingRoot);
  return verdict === "accept";
}

/** Asks another peer for each block that is still missing. Without a verifier, a sync does that. */
export function fetchMissingBlocks(net: NetworkContext): void {
  const sources = net.needsVouching ? [] : net.peers.trusted.filter(({ conflict }) => !conflict);
  for (const root of net.db.missingRoots()) sources.some((peer) => fetchBlock(net, peer, root));
}

/** Returns whether the peer is asked. */
function fetchBlock(net: NetworkContext, peer: PeerRecord, root: Root): boolean {
  const { db, sync, askedRoots, unvouched } = net;
  // Ranges bring many missing blocks far sooner, and settle which of two copies is real.
  const isSyncing = sync.progress?.phase === "forward" && sync.progress.blocksPerSecond > 0;
  if (isSyncing || unvouched.has(root)) return false;
  if (peer.openFetches >= FETCHES_PER_PEER || askedRoots.has(peer.id + root)) return false;
  askedRoots.set(peer.id + root, true);
  peer.openFetches++;
  download(net, peer, root)
    .finally(() => peer.openFetches--)
    .then(async (block) => block && (await submit(net, block)) && forwardHead(net))
    .catch((error) => db.logger.debug(`no block ${root} from ${peer.id}: ${messageOf(error)}`));
  return true;
}

async function download(
  net: NetworkContext,
  peer: PeerRecord,
  root: Root,
): Promise<Message | null> {
  const response = net.thread.request(peer.id, "blocksByRoot", encodeBlocksByRootRequest([root]));
  for await (const ssz of decodeResponse(response)) {
    const block = blockIn(ssz);
    const offence = `sent a block that ${block ? "was not asked for" : "does not decode"}`;
    if (block?.root !== root) net.peers.punish(peer, offence);
    // The database logs what does not decode.
    if (!block) return { peer, kind: "block", ssz };
    // An empty proof is an honest peer's way to say that it holds none.
    const lacksProof = proofOf(splitSignedBlock(asBuffer(ssz)).aggregate).length === 0;
    if (block.root !== root || (lacksProof && net.db.verifies)) break;
    net.metrics.fetched.inc();
    return { peer, kind: "block", ssz };
  }
  return null;
}
