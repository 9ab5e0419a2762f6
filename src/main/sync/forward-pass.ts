import { LRUCache } from "lru-cache";
import type { Root } from "../../shared/bytes.js";
import { Batch, type Download, MAX_BATCH_SLOTS, type SlotRange } from "./batch.js";
import { Pass } from "./download-pass.js";
import { PENALTY, type PeerSyncState } from "./peer-sync-state.js";
import { UnannouncedBlocks } from "./range-blocks-awaiting-status.js";
import type { SyncContext } from "./sync-context.js";
import type { Failure } from "./types.js";

/** A peer is on another branch after so many blocks in a row that do not connect; in a search, sooner. */
const MAX_UNCONNECTED = { usual: 32, inSearch: 4 };
/** How many ancestors of a block are requested by root, unless it is from the pass's leader. */
const MAX_LOOKUPS = 8;

/** Follows a branch upwards from a slot, for as far as any peer has it. */
export class ForwardPass extends Pass {
  readonly #start: number;
  /** The peer whose head it was started for. That one alone is asked, until a block is imported. */
  readonly #leader: PeerSyncState | undefined;
  readonly #unannounced = new UnannouncedBlocks();
  readonly #counts = { connected: 0, passedOver: 0, lookups: 0 };
  /** The slot after the highest block that connected. */
  #nextSlot: number;
  /** The batches since that block. */
  #answered: Batch[] = [];
  /** By peer: the slots of its blocks since then that did not connect. */
  readonly #unconnected = new Map<PeerSyncState, number[]>();
  /** Batches whose slots were asked again of another peer. */
  #askedAgain: Batch[] = [];
  /** Blocks that were passed over or asked for, and so are not to be asked for by root. */
  readonly #seen = new LRUCache<Root, true>({ max: 1024 });

  constructor(sync: SyncContext, start: number, leader?: PeerSyncState) {
    super(sync, "forward", { from: start, to: Number.POSITIVE_INFINITY });
    this.#start = this.#nextSlot = start;
    this.#leader = leader;
  }

  override get reservedBytes(): number {
    const { announcedOnly, aheadBytes } = this.sync.options;
    return announcedOnly ? aheadBytes / 4 - this.#unannounced.bytes : 0;
  }

  override advance(): boolean {
    const canGoOn = super.advance();
    for (const { head } of this.sync.peers)
      for (const sent of this.#unannounced.takeChainOf(head.root)) this.importer.add(sent);
    return canGoOn;
  }

  /** After a run of empty slots a batch is as wide, so that a long gap is soon crossed. */
  partOf(peer: PeerSyncState, { from, to }: SlotRange, slots: number): SlotRange {
    const emptySlots = (this.#answered.at(-1)?.to ?? 0) - this.#nextSlot;
    const widened = Math.max(slots, Math.min(emptySlots, MAX_BATCH_SLOTS));
    const width = this.sync.options.rangeSlots ?? widened;
    return { from, to: Math.min(to, from + width, this.sync.endOf(peer)) };
  }

  override exclude(peer: PeerSyncState): void {
    super.exclude(peer);
    this.#unconnected.delete(peer);
    if (this.#answered.some((batch) => batch.peer === peer)) this.#askAgain();
  }

  override async end(): ReturnType<Pass["end"]> {
    for (const { block } of this.#unannounced.held.values()) block.chunk.buffer.release();
    const stop = await super.end();
    if (this.hasImported) for (const { search } of this.sync.peers) search.startOver();
    return stop;
  }

  protected serves(peer: PeerSyncState, { from, root }: Batch): boolean {
    if (this.#leader && this.#leader !== peer && !this.hasImported) return false;
    const isInRange = from >= peer.search.lowestServed && from < this.sync.endOf(peer);
    return (isInRange || root !== undefined) && this.#lacksHeadOf(peer);
  }

  protected process(peer: PeerSyncState, batch: Batch, block: Download): boolean {
    if (this.#has(block.parentRoot)) this.#connect(peer, batch, block);
    // Its parent may be the true block of a slot whose import is about to fail.
    else if (this.importer.pending.size > 0) return false;
    else if (!batch.root && this.#answered.some((other) => other.peer !== peer)) {
      // The parent may be a block that another peer left out. An honest sender has it.
      this.#freeMemory(0);
      this.#askedAgain = this.#askAgain(peer);
    } else if (!this.#askByRoot(peer, block.parentRoot, block.slot))
      this.#passOver(peer, batch, block);
    return true;
  }

  protected finished(peer: PeerSyncState, batch: Batch): void {
    if (!batch.root && batch.to > this.#nextSlot) this.#answered.push(batch);
    if (batch.to < this.sync.endOf(peer) || !this.#lacksHeadOf(peer)) return;
    if (this.#askByRoot(peer, peer.head.root, batch.to)) return;
    const message = "the peer did not send the head that it announced";
    if (this.#unconnected.has(peer)) this.#excludeAsOtherBranch(peer);
    else this.#penalizeAndFail(peer, { code: "NOT_FOUND", message });
  }

  get #isSearching(): boolean {
    return this.#leader !== undefined && this.#counts.connected === 0;
  }

  /** Queues ranges again, from the last down to the one at `first`, until a request fits. Returns whether it does. */
  #freeMemory(first: number): boolean {
    const fits = (): boolean => this.sync.heldBytes <= this.sync.options.aheadBytes;
    for (let at = this.batches.length - 1; at >= first && !fits(); at--) {
      const batch = this.batches[at];
      if (!batch?.received.last || batch.root) continue;
      batch.drop();
      this.batches[at] = new Batch(batch);
    }
    return fits();
  }

  #has(root: Root): boolean {
    const isWaiting = this.importer.pending.has(root) || this.#unannounced.held.has(root);
    return isWaiting || this.sync.holds(root);
  }

  #lacksHeadOf(peer: PeerSyncState): boolean {
    return this.sync.wantsHeadOf(peer) && !this.#has(peer.head.root);
  }

  #connect(peer: PeerSyncState, batch: Batch, block: Download): void {
    const [{ slot }, { options, deps }] = [block, this.sync];
    batch.blocks.shift();
    // Nearly every block is above all that are known, and a large tree is slow to search.
    const isAboveAll = slot >= this.#nextSlot && slot > deps.forkChoice.tree.highestSlot;
    if (!isAboveAll && this.#has(block.root)) block.chunk.buffer.release();
    else if (options.announcedOnly) {
      this.#unannounced.add({ block, peer });
      // The head cannot move yet, but newer blocks have been shown to exist.
      if (slot > deps.forkChoice.head.slot) deps.syncActivity.movedHead(this.sync);
    } else this.importer.add({ block, peer });
    while (this.reservedBytes < 0)
      for (const sent of this.#unannounced.takeOldest()) this.importer.add(sent);
    this.#nextSlot = Math.max(this.#nextSlot, slot + 1);
    this.#counts.connected++;
    this.#counts.lookups = 0;
    if (this.#unconnected.size > 0) this.#unconnected.clear();
    this.#seen.delete(block.root);
    this.#answered = this.#answered.filter(({ to }) => to > this.#nextSlot);
    for (const { from, to, peer: other } of this.#askedAgain) {
      if (slot < from || slot >= to || !other || other === peer || this.excludedAtMs.has(other))
        continue;
      const message = `the peer left out the block of slot ${slot}, which another one sent`;
      this.sync.penalize(other, PENALTY.wrong, { code: "NOT_FOUND", message, slot });
      this.exclude(other);
    }
    this.#askedAgain = this.#askedAgain.filter(({ to }) => to > this.#nextSlot);
  }

  /** Queues the slots since the last block that connected. Returns the batches that had answered them. */
  #askAgain(peer?: PeerSyncState): Batch[] {
    const to = Math.max(...this.#answered.map((batch) => batch.to));
    this.batches.unshift(new Batch({ from: this.#nextSlot, to }, peer));
    return this.#answered.splice(0);
  }

  /** A peer's range may hold a side block in place of the one that is needed, below `slot`. */
  #askByRoot(peer: PeerSyncState, root: Root, slot: number): boolean {
    const isAboveAnchor = slot > this.sync.deps.forkChoice.tree.anchor.slot + 1;
    if (!peer.source.requestRoots || !isAboveAnchor || this.#seen.has(root)) return false;
    if (this.#isSearching || !this.#freeMemory(1)) return false;
    if (peer !== this.#leader && this.#counts.lookups++ >= MAX_LOOKUPS) return false;
    this.#seen.set(root, true);
    this.batches.unshift(new Batch({ from: slot, to: slot }, peer, root));
    return true;
  }

  #passOver(peer: PeerSyncState, batch: Batch, { slot, root, chunk }: Download): void {
    batch.blocks.shift();
    chunk.buffer.release();
    this.#seen.set(root, true);
    this.#counts.passedOver++;
    if (batch.root && root !== peer.head.root) return;
    this.#counts.lookups = 0;
    const slots = [...(this.#unconnected.get(peer) ?? []), slot];
    this.#unconnected.set(peer, slots);
    if (slots.length >= MAX_UNCONNECTED[this.#isSearching ? "inSearch" : "usual"])
      this.#excludeAsOtherBranch(peer);
  }

  #excludeAsOtherBranch(peer: PeerSyncState): void {
    const [slot = this.#start] = this.#unconnected.get(peer) ?? [];
    const { connected, passedOver } = this.#counts;
    // If most of the leader's blocks connected, restarting from a lower slot cannot help.
    if (this.#leader && !this.hasImported && connected > passedOver) {
      const message = `the peer did not send the parent of its block of slot ${slot}`;
      this.#penalizeAndFail(peer, { code: "UNKNOWN_PARENT_BLOCK", message, slot });
    } else {
      if (connected === 0) peer.search.missed(this.#start, slot);
      else if (this.#leader) peer.search.missed(this.#start, this.#start);
      this.exclude(peer);
    }
  }

  #penalizeAndFail(peer: PeerSyncState, failure: Failure): void {
    this.sync.penalize(peer, PENALTY.wrong, failure);
    this.fail(peer, failure);
  }
}
