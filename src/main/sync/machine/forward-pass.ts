import { LRUCache } from "lru-cache";
import type { Root } from "../../../shared/bytes.js";
import { Batch } from "./batches.js";
import { type AcceptedBlock, Pass } from "./pass.js";
import { PENALTY, type Peer } from "./peer.js";
import type { Session } from "./session.js";
import type { Download, Failure, SlotRange } from "./types.js";
import { UnannouncedBlocks } from "./unannounced-blocks.js";

/** A peer is on another branch after so many blocks in a row that do not connect; in a search, sooner. */
const MAX_UNCONNECTED = { usual: 32, inSearch: 4 };
/** How many parents in a row are asked for by root. */
const MAX_LOOKUPS = 8;
/** Of `aheadBytes`, for blocks that wait for an announced head. */
const UNANNOUNCED_SHARE = 1 / 4;

const HEAD_NOT_SENT: Failure = {
  code: "NOT_FOUND",
  message: "the peer did not send the head that it announced",
};

/** Follows a branch upwards from a slot, for as far as any peer has it. */
export class ForwardPass extends Pass {
  readonly #start: number;
  /** The peer whose head it was started for. That one alone is asked, until a block is imported. */
  readonly #leader: Peer | undefined;
  readonly #unannounced = new UnannouncedBlocks();
  /** The slot after the highest block that connected. */
  #nextSlot: number;
  #connected = 0;
  #passedOver = 0;
  /** The batches since that block. */
  #answered: Batch[] = [];
  /** Batches whose slots were asked again of another peer. */
  #doubted: Batch[] = [];
  /** By peer: the slots of its blocks since then that did not connect. */
  readonly #unconnected = new Map<Peer, number[]>();
  #lookups = 0;
  /** Blocks that were passed over or asked for, and so are not to be asked for by root. */
  readonly #seen = new LRUCache<Root, true>({ max: 1024 });

  constructor(session: Session, start: number, leader?: Peer) {
    super(session, "forward", { from: start, to: Number.POSITIVE_INFINITY });
    this.#start = this.#nextSlot = start;
    this.#leader = leader;
  }

  override get reservedBytes(): number {
    const { announcedOnly, aheadBytes } = this.session.settings;
    return announcedOnly ? aheadBytes * UNANNOUNCED_SHARE - this.#unannounced.bytes : 0;
  }

  override advance(): void {
    super.advance();
    if (this.#unannounced.bytes === 0) return;
    const heads = this.session.usablePeers().map(({ head }) => head.root);
    if (!heads.some((root) => this.pending.has(root))) return;
    for (const accepted of this.#unannounced.takeChainsOf(heads)) this.import(accepted);
  }

  /** After a run of empty slots a batch is as wide, so that a long gap is soon crossed. */
  partOf(peer: Peer, { from, to }: SlotRange, slots: number): SlotRange {
    const emptySlots = (this.#answered.at(-1)?.to ?? 0) - this.#nextSlot;
    const width = this.session.settings.rangeSlots ?? Math.max(slots, Math.min(emptySlots, 256));
    return { from, to: Math.min(to, from + width, this.session.endOf(peer)) };
  }

  refused(peer: Peer, { from }: Batch, failure: Failure): void {
    this.session.report(peer, failure);
    peer.search.refused(from, failure);
    this.exclude(peer);
  }

  override exclude(peer: Peer): void {
    super.exclude(peer);
    this.#unconnected.delete(peer);
    if (!this.#answered.some((batch) => batch.peer === peer)) return;
    const to = Math.max(...this.#answered.splice(0).map((batch) => batch.to));
    this.batches.list.unshift(new Batch({ from: this.#nextSlot, to }));
  }

  override end(): void {
    const leader = this.#leader;
    if (this.hasImported) for (const { search } of this.session.peers) search.startOver();
    // Its Status has changed under the pass, which it must not be able to do for ever.
    else if (leader && !this.isExcluded(leader)) leader.failedPasses.forward++;
    super.end();
    for (const accepted of this.#unannounced.takeAll()) this.discard(accepted);
  }

  protected override putBack(blocks: readonly AcceptedBlock[]): void {
    const all = [...blocks, ...this.#unannounced.takeAll()];
    // The slots after these blocks are asked again, as an answer for them may have been passed over.
    const to = Math.max(this.#nextSlot, ...this.#answered.splice(0).map((batch) => batch.to));
    if (this.#nextSlot < to) this.batches.list.unshift(new Batch({ from: this.#nextSlot, to }));
    this.#nextSlot = all.reduce((lowest, { from }) => Math.min(lowest, from), this.#nextSlot);
    super.putBack(all);
  }

  protected serves(peer: Peer, { from, root }: Batch): boolean {
    if (this.#leader && this.#leader !== peer && !this.hasImported) return false;
    const isInRange = from >= peer.search.lowestServed && from < this.session.endOf(peer);
    return (isInRange || root !== undefined) && this.#lacksHeadOf(peer);
  }

  protected process(peer: Peer, batch: Batch, block: Download): boolean {
    if (this.#has(block.parentRoot)) this.#connect(peer, batch, block);
    // Its parent may be the true block of a slot whose import is about to fail.
    else if (this.importing.length > 0) return false;
    else if (!this.#askForGap(peer, batch) && !this.#askByRoot(peer, block.parentRoot, block.slot))
      this.#passOver(peer, batch, block);
    return true;
  }

  protected finished(peer: Peer, batch: Batch): void {
    if (!batch.root && batch.to > this.#nextSlot) this.#answered.push(batch);
    if (batch.to < this.session.endOf(peer) || !this.#lacksHeadOf(peer)) return;
    if (this.#askByRoot(peer, peer.head.root, batch.to)) return;
    if (this.#unconnected.has(peer)) this.#leaveOnOtherBranch(peer);
    else this.#failWrongly(peer, HEAD_NOT_SENT);
  }

  get #isSearching(): boolean {
    return this.#leader !== undefined && this.#connected === 0;
  }

  #has(root: Root): boolean {
    return this.pending.has(root) || this.session.chain.holds(root);
  }

  #lacksHeadOf(peer: Peer): boolean {
    return !this.pending.has(peer.head.root) && this.session.wantsHeadOf(peer);
  }

  #connect(peer: Peer, batch: Batch, block: Download): void {
    const { slot, root } = block;
    batch.blocks.shift();
    if (this.#has(root)) block.chunk.buffer.release();
    else this.#accept({ block, peer, from: Math.min(this.#nextSlot, slot) });
    this.#nextSlot = Math.max(this.#nextSlot, slot + 1);
    this.#connected++;
    this.#lookups = 0;
    this.#unconnected.clear();
    if (this.#answered.length > 0)
      this.#answered = this.#answered.filter(({ to }) => to > slot + 1);
    if (this.#doubted.length === 0) return;
    const disproved = this.#doubted.filter(({ from, to }) => from <= slot && slot < to);
    this.#doubted = this.#doubted.filter(({ from }) => from > slot);
    for (const { peer: other } of disproved) {
      if (!other || other === peer) continue;
      const message = `the peer left out the block of slot ${slot}, which another one sent`;
      other.penalize(PENALTY.wrong, { code: "NOT_FOUND", message }, this.session.nowMs);
      this.session.report(other, { code: "NOT_FOUND", message, slot });
      this.exclude(other);
    }
  }

  #accept(accepted: AcceptedBlock): void {
    if (!this.session.settings.announcedOnly) {
      this.import(accepted);
      return;
    }
    this.pending.add(accepted.block.root);
    this.#unannounced.add(accepted);
    while (this.reservedBytes < 0) {
      const { onChain, onSide } = this.#unannounced.takeOldest();
      for (const oldest of onChain) this.import(oldest);
      for (const oldest of onSide) this.discard(oldest);
    }
  }

  /** The parent may be a block that another peer left out. An honest sender has it. */
  #askForGap(peer: Peer, batch: Batch): boolean {
    if (batch.root || this.#answered.every((other) => other.peer === peer)) return false;
    const { list } = this.batches;
    const to = Math.max(...this.#answered.map((other) => other.to));
    this.#doubted = this.#answered.splice(0);
    if (!this.#hasMemory) {
      batch.drop();
      list[0] = new Batch(batch, peer);
    }
    list.unshift(new Batch({ from: this.#nextSlot, to }, peer));
    return true;
  }

  /** A peer's range may hold a side block in place of the one that is needed, below `slot`. */
  #askByRoot(peer: Peer, root: Root, slot: number): boolean {
    if (!peer.source.requestRoots || this.#isSearching || !this.#hasMemory) return false;
    const isAboveAnchor = slot > this.session.chain.anchorSlot() + 1;
    if (!isAboveAnchor || this.#seen.has(root) || this.#lookups >= MAX_LOOKUPS) return false;
    this.#lookups++;
    this.#seen.set(root, true);
    this.batches.list.unshift(new Batch({ from: slot, to: slot }, peer, root));
    return true;
  }

  get #hasMemory(): boolean {
    return this.session.driver.heldBytes() <= this.session.settings.aheadBytes;
  }

  #passOver(peer: Peer, batch: Batch, { slot, root, chunk }: Download): void {
    batch.blocks.shift();
    chunk.buffer.release();
    this.#seen.set(root, true);
    this.#passedOver++;
    if (batch.root && root !== peer.head.root) return;
    this.#lookups = 0;
    const slots = [...(this.#unconnected.get(peer) ?? []), slot];
    this.#unconnected.set(peer, slots);
    if (slots.length >= MAX_UNCONNECTED[this.#isSearching ? "inSearch" : "usual"])
      this.#leaveOnOtherBranch(peer);
  }

  /** A lower start cannot help a leader most of whose blocks connected. */
  #leaveOnOtherBranch(peer: Peer): void {
    const [slot = this.#start] = this.#unconnected.get(peer) ?? [];
    if (this.#leader && !this.hasImported && this.#connected > this.#passedOver) {
      const message = `the peer did not send the parent of its block of slot ${slot}`;
      this.#failWrongly(peer, { code: "UNKNOWN_PARENT_BLOCK", message, slot });
      return;
    }
    peer.search.missed(this.#start, slot);
    this.exclude(peer);
  }

  #failWrongly(peer: Peer, failure: Failure): void {
    peer.penalize(PENALTY.wrong, failure, this.session.nowMs);
    this.fail(peer, failure);
  }
}
