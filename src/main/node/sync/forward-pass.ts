import { LRUCache } from "lru-cache";
import type { Root } from "../../../shared/bytes.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import {
  type Batch,
  type DownloadedBatch,
  type DownloadedBlock,
  LOOKUP_BYTES,
  MAX_BATCH_SLOTS,
} from "./batch.js";
import { endSlotFor, wantsHead } from "./local-chain.js";
import { Pass, type PassDeps } from "./pass.js";
import type { PeerState } from "./sync-peers.js";

export interface ForwardOptions {
  readonly start: number;
  /** The peer whose head the pass is for. That one alone is asked, until a block is imported. */
  readonly leader?: PeerState;
  /** If it is given, a batch is never widened. */
  readonly rangeSlots: number | undefined;
  readonly aheadBytes: number;
}

/** The leader's block that did not connect, so that its chain must join ours below the pass's start. */
export interface Unconnected {
  readonly slot: number;
  /** No block of the leader's connected before it. */
  readonly isFirstBlock: boolean;
}

/** A peer is on another branch after so many blocks in a row that do not connect; in a search, sooner. */
const MAX_UNCONNECTED = { usual: 32, inSearch: 4 };
/** So few blocks that connect may all be side blocks, and show nothing about the peer's own chain. */
const MAX_CONNECTED_SIDE_BLOCKS = 8;
/** How many ancestors of a block are requested by root. A leader may send as many as the memory holds. */
const MAX_LOOKUPS = 8;

/**
 * Follows a branch upwards from a slot, for as far as any peer has it. A block connects if its parent
 * is stored or with the importer.
 */
export class ForwardPass extends Pass {
  unconnected: Unconnected | undefined;
  readonly #options: ForwardOptions;
  /** The slot after the highest block that connected. */
  #nextSlot: number;
  /** The batches that have ended since that block. */
  #answered: DownloadedBatch[] = [];
  /** The peer that was last asked for their slots again. */
  #askedAgain: PeerState | undefined;
  /** The slots of the blocks since then that did not connect. */
  readonly #skippedSlots: number[] = [];
  /** Of the blocks in ranges. Those fetched by root may be of a side branch. */
  readonly #counts = { connected: 0, skipped: 0 };
  /** Blocks that were skipped or asked for, and so are not to be asked for by root. */
  readonly #seen = new LRUCache<Root, true>({ max: 1024 });

  constructor(deps: PassDeps, options: ForwardOptions) {
    super(deps);
    this.#options = options;
    this.#nextSlot = options.start;
    this.queue.insert({ from: options.start, to: Number.POSITIVE_INFINITY });
  }

  /** After a run of empty slots a batch is as wide, so that a long gap is soon crossed. */
  partOf(peer: PeerState, { from, to }: SlotRun, slots: number): SlotRun {
    const emptySlots = (this.#answered.at(-1)?.to ?? 0) - this.#nextSlot;
    const widened = Math.max(slots, Math.min(emptySlots, MAX_BATCH_SLOTS));
    const width = this.#options.rangeSlots ?? widened;
    return { from, to: Math.min(to, from + width, endSlotFor(this.chain, peer.head)) };
  }

  protected serves(peer: PeerState, { from, root }: Batch): boolean {
    const { leader } = this.#options;
    if (leader && leader !== peer && !this.importer.hasCommitted) return false;
    const isInRange = from >= peer.lowestServed && from < endSlotFor(this.chain, peer.head);
    return (isInRange || root !== undefined) && this.#lacksHeadOf(peer);
  }

  protected onBlock(block: DownloadedBlock, batch: Batch): boolean {
    const { peer, slot, parentRoot } = block;
    if (this.importer.has(parentRoot)) {
      this.#connect(block, batch);
    } else if (this.importer.pending.size > 0) {
      // Its parent may be the true block of a slot whose import is about to fail.
      return false;
    } else if (!batch.root && batch.from > this.#nextSlot && this.#askedAgain !== peer) {
      // The parent may be a block that another peer left out. An honest sender has it.
      this.#askedAgain = peer;
      this.queue.insert({ from: this.#nextSlot, to: batch.from, pinnedTo: peer });
    } else if (!this.#askByRoot(peer, parentRoot, slot)) {
      this.#skip(block, batch);
    }
    return true;
  }

  /** A peer that has answered up to its own head must have sent that head. */
  protected onBatchEnd(batch: DownloadedBatch): void {
    const { peer } = batch;
    if (!batch.root && batch.to > this.#nextSlot) this.#answered.push(batch);
    if (batch.to < endSlotFor(this.chain, peer.head) || !this.#lacksHeadOf(peer)) return;
    if (this.#askByRoot(peer, peer.head.root, batch.to)) return;
    const message = "the peer did not send the head that it announced";
    if (this.#skippedSlots.length > 0) this.#onOtherBranch(peer);
    else this.peers.penalize(peer, "useless", { code: "NOT_FOUND", message });
  }

  /** Whether the leader's chain may join ours below the start, where the next pass would look. */
  get #isSearching(): boolean {
    const canStartLower = this.#nextSlot > this.chain.checkpointSlot() + 1;
    return this.#options.leader !== undefined && this.#counts.connected === 0 && canStartLower;
  }

  #lacksHeadOf({ head }: PeerState): boolean {
    return wantsHead(this.chain, head) && !this.importer.has(head.root);
  }

  #connect(block: DownloadedBlock, batch: Batch): void {
    const { slot } = block;
    this.queue.takeBlock();
    // Nearly every block is above all that are known, and a large tree is slow to search.
    const isAboveAll = slot >= this.#nextSlot && slot > this.chain.highestSlot();
    if (isAboveAll || !this.importer.has(block.root)) this.importer.offer(block);
    else block.chunk.buffer.release();
    for (const { from, to, peer } of this.#answered) {
      const hasLeftOut = from <= slot && slot < to && peer !== block.peer;
      if (!hasLeftOut || peer.exclusion) continue;
      const message = `the peer left out the block of slot ${slot}, which another one sent`;
      this.peers.penalize(peer, "omitted", { code: "NOT_FOUND", message, slot });
    }
    this.#nextSlot = Math.max(this.#nextSlot, slot + 1);
    this.#answered = this.#answered.filter(({ to }) => to > this.#nextSlot);
    this.#askedAgain = undefined;
    this.#seen.delete(block.root);
    if (!batch.root) this.#counts.connected++;
    this.#skippedSlots.length = 0;
  }

  /** A peer's range may hold a side block in place of the one that is needed, below `slot`. */
  #askByRoot(peer: PeerState, root: Root, slot: number): boolean {
    const { leader, aheadBytes } = this.#options;
    const isAboveCheckpoint = slot > this.chain.checkpointSlot() + 1;
    if (!peer.source.requestRoots || !isAboveCheckpoint || this.#seen.has(root)) return false;
    const most = peer === leader ? Math.max(aheadBytes / LOOKUP_BYTES, MAX_LOOKUPS) : MAX_LOOKUPS;
    // Each lookup is queued ahead of the one for its child.
    const lookups = this.queue.batches.findIndex((batch) => !batch.root);
    if (this.#isSearching || lookups >= most) return false;
    this.#seen.set(root, true);
    this.queue.insert({ from: slot, to: slot, root, pinnedTo: peer });
    return true;
  }

  #skip({ peer, slot, root, chunk }: DownloadedBlock, batch: Batch): void {
    this.queue.takeBlock();
    chunk.buffer.release();
    this.#seen.set(root, true);
    if (!batch.root) this.#counts.skipped++;
    // An ancestor that was fetched by root says nothing more than its descendant will.
    if (batch.root && root !== peer.head.root) return;
    this.#skippedSlots.push(slot);
    const most = this.#isSearching ? MAX_UNCONNECTED.inSearch : MAX_UNCONNECTED.usual;
    if (this.#skippedSlots.length >= most) this.#onOtherBranch(peer);
  }

  /** The peer will lead a pass of its own. If it leads this one, the next may have to start lower. */
  #onOtherBranch(peer: PeerState): void {
    const [slot = this.#nextSlot] = this.#skippedSlots.splice(0);
    const { connected, skipped } = this.#counts;
    const isLeading = this.#options.leader !== undefined && !this.importer.hasCommitted;
    // If most of the leader's blocks connected, starting from a lower slot cannot help.
    if (isLeading && connected > Math.max(skipped, MAX_CONNECTED_SIDE_BLOCKS)) {
      const message = `the peer did not send the parent of its block of slot ${slot}`;
      this.peers.penalize(peer, "useless", { code: "UNKNOWN_PARENT_BLOCK", message, slot });
      return;
    }
    if (isLeading) this.unconnected = { slot, isFirstBlock: connected === 0 };
    this.peers.penalize(peer, "unsuitable");
  }
}
