import { LRUCache } from "lru-cache";
import {
  decodeResponse,
  encodeBlocksByRootRequest,
  identifyBlock,
  type Root,
} from "../../index.js";
import { asBuffer } from "../../shared/bytes.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { messageOf } from "../../shared/errors.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { pause } from "../../shared/retry.js";
import { proofOf, splitSignedBlock } from "../../shared/ssz/block-bytes.js";
import { type UnvouchedBlock, UnvouchedBlocks } from "./gossip-blocks-awaiting-status.js";
import type { NetworkContext } from "./network-context.js";
import type { PeerRecord } from "./peer-record.js";
import { forwardHead } from "./reported-heads.js";
import { askStatus } from "./status-exchange.js";

/** A peer that leaves its requests open stalls no more than these. */
const FETCHES_PER_PEER = 2;
/** How soon a peer that did not send a block is asked for it again. */
const ASK_AGAIN_MS = 30_000;
/** A peer needs about 150 ms to verify a block that it has forwarded. These add up to two seconds. */
const STATUS_WAITS_MS = [0, 100, 100, 100, 150, 150, 200, 400, 800];

interface Delivered extends UnvouchedBlock {
  readonly peer: PeerRecord;
  /** Whether gossipsub still waits for the verdict, and will forward the block if it is accepted. */
  isAwaited: boolean;
  isAccepted?: Promise<boolean>;
}

function blockIn(ssz: Uint8Array): ReturnType<typeof identifyBlock> | undefined {
  try {
    return identifyBlock(ssz);
  } catch {
    return undefined;
  }
}

/** Passes gossip to the database, and fetches by root the blocks that it depends on. */
export class GossipHandler {
  readonly #context: NetworkContext;
  readonly #asked = new LRUCache<string, true>({ max: 4096, ttl: ASK_AGAIN_MS });
  readonly #fetching = new Set<{ readonly root: Root; readonly peer: PeerRecord }>();
  readonly #held = new UnvouchedBlocks<Delivered>();

  constructor(context: NetworkContext) {
    this.#context = context;
  }

  /** Returns whether the message was accepted. */
  async receive(
    peer: PeerRecord,
    kind: MessageKind,
    ssz: Uint8Array,
    isGossip = true,
  ): Promise<boolean> {
    const { db, clock, needsVouching, closing } = this.#context;
    // What does not decode goes on to be rejected.
    const block = kind === "block" ? blockIn(ssz) : undefined;
    if (block && isGossip) clock.arrived(block);
    if (!block || !needsVouching) return this.#submit(peer, kind, ssz);
    if (await db.getHeader(block.root)) return false;
    const delivered: Delivered = { ...block, ssz, peer, isAwaited: true };
    await this.#import(this.#held.add(delivered));
    for (const waitMs of STATUS_WAITS_MS) {
      if (waitMs > 0 && !this.#held.isVouchedFor(block.root)) await pause(waitMs, closing);
      if (closing.aborted || this.#held.isVouchedFor(block.root)) break;
      await this.askStatus(peer);
    }
    delivered.isAwaited = false;
    if (!this.#held.isVouchedFor(block.root)) await this.#logIfInvalid(peer, ssz);
    return delivered.isAccepted ?? false;
  }

  /** Resolves once the answer is taken in, and with it the blocks that were held for that head. */
  askStatus(peer: PeerRecord): Promise<void> {
    return askStatus(this.#context, peer, (head) => this.#import(this.#held.vouchFor(head)));
  }

  /** Asks another peer for each block that is still missing. */
  retry(): void {
    const sources = this.#context.peers.trusted.filter(({ conflict }) => !conflict);
    for (const root of this.#context.db.missingRoots()) {
      const isOpen = [...this.#fetching].some((fetch) => fetch.root === root);
      if (!isOpen) sources.some((peer) => this.#fetch(root, peer));
    }
  }

  /** A block that is never imported would otherwise be rejected without a trace. */
  async #logIfInvalid({ id, client }: PeerRecord, ssz: Uint8Array): Promise<void> {
    const { db } = this.#context;
    await db
      .checkBlock(ssz, { source: id, client })
      .catch((error: unknown) => db.logger.debug(`a block from ${id} fails: ${messageOf(error)}`));
  }

  async #import(blocks: readonly Delivered[]): Promise<void> {
    const isLate = blocks.some(({ isAwaited }) => !isAwaited);
    let earlier = Promise.resolve(false);
    for (const block of blocks) {
      earlier = earlier.then(() => this.#submit(block.peer, "block", block.ssz));
      block.isAccepted = earlier;
    }
    if ((await earlier) && isLate) await forwardHead(this.#context);
  }

  async #submit(peer: PeerRecord, kind: MessageKind, ssz: Uint8Array): Promise<boolean> {
    const { db, peers, keepSignature } = this.#context;
    const result = await db.receiveGossip(kind, ssz, {
      source: peer.id,
      client: peer.client,
      keepSignature,
    });
    const { verdict, code, message = "", missingRoot } = result;
    if (verdict === "reject" && code) peers.countInvalid(peer, kind, { code, message });
    if (verdict === "accept" && kind === "block") peer.deliveredMs = performance.now();
    // Whoever sent the message has the block, or will soon.
    if (missingRoot) this.#fetch(missingRoot, peer);
    return verdict === "accept";
  }

  /** Returns whether the peer is asked. */
  #fetch(root: Root, peer: PeerRecord): boolean {
    const { db, needsVouching, sync } = this.#context;
    // A vote may name a block that no peer has accepted.
    if (needsVouching && !this.#held.isVouchedFor(root)) return false;
    // Ranges bring many missing blocks far sooner than one request for each.
    if (sync.progress?.phase === "forward" && sync.progress.blocksPerSecond > 0) return false;
    const open = [...this.#fetching].filter((fetch) => fetch.peer === peer).length;
    if (open >= FETCHES_PER_PEER || this.#asked.has(`${peer.id} ${root}`)) return false;
    this.#asked.set(`${peer.id} ${root}`, true);
    const fetch = { root, peer };
    this.#fetching.add(fetch);
    this.#download(root, peer)
      .finally(() => this.#fetching.delete(fetch))
      .then((ssz) => ssz && this.receive(peer, "block", ssz, false))
      .then((isAccepted) => (isAccepted ? forwardHead(this.#context) : undefined))
      .catch((error) => db.logger.debug(`no block ${root} from ${peer.id}: ${messageOf(error)}`));
    return true;
  }

  async #download(root: Root, peer: PeerRecord): Promise<Uint8Array | undefined> {
    const { db, thread, peers, metrics } = this.#context;
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const request = encodeBlocksByRootRequest([root]);
    for await (const ssz of decodeResponse(
      thread.request(peer.id, "blocksByRoot", request, signal),
    )) {
      const block = blockIn(ssz);
      if (block?.root !== root) {
        const offence = `sent a block that ${block ? "was not asked for" : "does not decode"}`;
        peers.record({ type: "offended", peer: peer.id, offence });
        if (!block) await this.#logIfInvalid(peer, ssz);
        break;
      }
      // An empty proof is an honest peer's way to say that it holds none.
      if (db.verifies && proofOf(splitSignedBlock(asBuffer(ssz)).aggregate).length === 0) break;
      metrics.fetched.inc();
      return ssz;
    }
    return undefined;
  }
}
