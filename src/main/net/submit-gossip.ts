import { decodeResponse, encodeBlocksByRootRequest, type Root } from "../../index.js";
import { asBuffer } from "../../shared/bytes.js";
import { messageOf } from "../../shared/errors.js";
import { proofOf, splitSignedBlock } from "../../shared/ssz/block-bytes.js";
import type { NetworkContext } from "./network-context.js";
import type { Message, PeerRecord } from "./peer-record.js";
import { forwardHead } from "./reported-heads.js";
import { type BlockMessage, blockIn } from "./unvouched-blocks.js";

/** A peer that leaves its requests open stalls no more than these. */
const FETCHES_PER_PEER = 2;

/** Passes a message to the database, and fetches the block that it waits for. Returns whether it was accepted. */
export async function submit(net: NetworkContext, { peer, kind, ssz }: Message): Promise<boolean> {
  const options = { source: peer.id, client: peer.client, keepSignature: net.keepSignature };
  const { verdict, missingRoot, ...fault } = await net.db.receiveGossip(kind, ssz, options);
  if (verdict === "reject") net.peers.countInvalid(peer, kind, fault);
  if (verdict === "accept" && kind === "block") peer.deliveredMs = performance.now();
  // Whoever sent the message has the block, or will soon.
  if (missingRoot) fetchBlock(net, peer, missingRoot);
  return verdict === "accept";
}

/** Submits blocks in order, and forwards the new head unless gossipsub will. */
export async function submitChain(net: NetworkContext, blocks: BlockMessage[]): Promise<void> {
  let last = Promise.resolve(false);
  for (const block of blocks) last = block.isAccepted = last.then(() => submit(net, block));
  if ((await last) && blocks.some(({ isAwaited }) => !isAwaited)) await forwardHead(net);
}

/** Asks another peer for each block that is still missing. */
export function fetchMissingBlocks(net: NetworkContext): void {
  const sources = net.peers.trusted.filter(({ conflict }) => !conflict);
  for (const root of net.db.missingRoots()) sources.some((peer) => fetchBlock(net, peer, root));
}

/** Returns whether the peer is asked. */
function fetchBlock(net: NetworkContext, peer: PeerRecord, root: Root): boolean {
  const { db, sync, askedRoots, unvouched, needsVouching } = net;
  // A vote may name a block that no peer has accepted.
  if (needsVouching && !unvouched.vouchedFor.has(root)) return false;
  // Ranges bring many missing blocks far sooner than one request for each.
  if (sync.progress?.phase === "forward" && sync.progress.blocksPerSecond > 0) return false;
  if (peer.openFetches >= FETCHES_PER_PEER || askedRoots.has(peer.id + root)) return false;
  askedRoots.set(peer.id + root, true);
  peer.openFetches++;
  download(net, peer, root)
    .finally(() => peer.openFetches--)
    .then((block) => block && submitChain(net, needsVouching ? unvouched.add(block) : [block]))
    .catch((error) => db.logger.debug(`no block ${root} from ${peer.id}: ${messageOf(error)}`));
  return true;
}

async function download(
  net: NetworkContext,
  peer: PeerRecord,
  root: Root,
): Promise<BlockMessage | null> {
  const response = net.thread.request(peer.id, "blocksByRoot", encodeBlocksByRootRequest([root]));
  for await (const ssz of decodeResponse(response)) {
    const message: Message = { peer, kind: "block", ssz };
    const block = blockIn(message);
    if (block?.root !== root) {
      const fault = block ? "was not asked for" : "does not decode";
      net.peers.punish(peer, `sent a block that ${fault}`);
      // The database logs what does not decode.
      if (!block) await submit(net, message);
      break;
    }
    // An empty proof is an honest peer's way to say that it holds none.
    if (net.db.verifies && proofOf(splitSignedBlock(asBuffer(ssz)).aggregate).length === 0) break;
    net.metrics.fetched.inc();
    return { ...block, isAwaited: false };
  }
  return null;
}
