import { LRUCache } from "lru-cache";
import type { Root } from "../../shared/bytes.js";
import { Batch, type Download, LOOKUP_BYTES, MAX_BATCH_SLOTS, type SlotRange } from "./batch.js";
import { Pass } from "./pass.js";
import type { PeerState } from "./peer-state.js";
import { PENALTY, type SyncContext } from "./sync-context.js";

/** A peer is on another branch after so many blocks in a row that do not connect; in a search, sooner. */
const MAX_UNCONNECTED = { usual: 32, inSearch: 4 };
/** How many ancestors of a block are requested by root. A leader may send as many as the memory holds. */
const MAX_LOOKUPS = 8;

/** Follows a branch upwards from a slot, for as far as any peer has it. */
export class ForwardPass extends Pass {
  /** If the leader's chain must be looked for below the start, its block that did not connect. */
  miss: { readonly slot: number; readonly isFirstBlock?: boolean } | undefined;
  /** The peer whose head it was started for. That one alone is asked, until a block is imported. */
  readonly #leader: PeerState | undefined;
  /** The slot after the highest block that connected. */
  #nextSlot: number;
  /** The batches since that block, and the peer that was last asked for their slots again. */
  #answered: Batch[] = [];
  #askedAgain: PeerState | undefined;
  /** The slots of the blocks since then that did not connect. */
  readonly #unconnected: number[] = [];
  /** Of the blocks in ranges. Those fetched by root may be of a side branch. */
  readonly #counts = { connected: 0, passedOver: 0 };
  /** Blocks that were passed over or asked for, and so are not to be asked for by root. */
  readonly #seen = new LRUCache<Root, true>({ max: 1024 });

  constructor(sync: SyncContext, start: number, leader?: PeerState) {
    super(sync, "forward", { from: start, to: Number.POSITIVE_INFINITY });
    this.#nextSlot = start;
    this.#leader = leader;
  }

  /** After a run of empty slots a batch is as wide, so that a long gap is soon crossed. */
  partOf(peer: PeerState, { from, to }: SlotRange, slots: number): SlotRange {
    const emptySlots = (this.#answered.at(-1)?.to ?? 0) - this.#nextSlot;
    const widened = Math.max(slots, Math.min(emptySlots, MAX_BATCH_SLOTS));
    const width = this.sync.options.rangeSlots ?? widened;
    return { from, to: Math.min(to, from + width, this.sync.endOf(peer)) };
  }

  protected serves(peer: PeerState, { from, root }: Batch): boolean {
    if (this.#leader && this.#leader !== peer && !this.importer.progress.last) return false;
    const isInRange = from >= peer.lowestServed && from < this.sync.endOf(peer);
    return (isInRange || root !== undefined) && this.#lacksHeadOf(peer);
  }

  protected process(block: Download, batch: Batch): boolean {
    const { peer, slot, parentRoot } = block;
    if (this.importer.has(parentRoot)) this.#connect(block, batch);
    // Its parent may be the true block of a slot whose import is about to fail.
    else if (this.importer.pending.size > 0) return false;
    else if (!batch.root && batch.from > this.#nextSlot && this.#askedAgain !== peer) {
      // The parent may be a block that another peer left out. An honest sender has it.
      this.#askedAgain = peer;
      this.batches.unshift(new Batch({ from: this.#nextSlot, to: batch.from }, peer));
    } else if (!this.#askByRoot(peer, parentRoot, slot)) this.#passOver(block, batch);
    return true;
  }

  protected finished(peer: PeerState, batch: Batch): void {
    if (!batch.root && batch.to > this.#nextSlot) this.#answered.push(batch);
    if (batch.to < this.sync.endOf(peer) || !this.#lacksHeadOf(peer)) return;
    if (this.#askByRoot(peer, peer.head.root, batch.to)) return;
    const message = "the peer did not send the head that it announced";
    if (this.#unconnected.length > 0) this.#excludeAsOtherBranch(peer);
    else this.fail(peer, { code: "NOT_FOUND", message });
  }

  /** Whether the leader's chain may join ours below the start, where the next pass would look. */
  get #isSearching(): boolean {
    const floor = this.sync.deps.forkChoice.tree.anchor.slot + 1;
    return this.#leader !== undefined && this.#counts.connected === 0 && this.#nextSlot > floor;
  }

  #lacksHeadOf(peer: PeerState): boolean {
    return this.sync.wantsHeadOf(peer) && !this.importer.has(peer.head.root);
  }

  #connect(block: Download, batch: Batch): void {
    const [{ slot }, { options, deps }] = [block, this.sync];
    batch.blocks.shift();
    // Nearly every block is above all that are known, and a large tree is slow to search.
    const isAboveAll = slot >= this.#nextSlot && slot > deps.forkChoice.tree.highestSlot;
    const isNew = isAboveAll || !this.importer.has(block.root);
    if (isNew) this.importer.offer(block);
    else block.chunk.buffer.release();
    // At the gate the head cannot move yet, but newer blocks have been shown to exist.
    if (isNew && options.announcedOnly && slot > deps.forkChoice.head.slot)
      deps.syncActivity.movedHead(this.sync);
    for (const { from, to, peer } of this.#answered) {
      const isLeftOut = from <= slot && slot < to && peer !== block.peer;
      if (!isLeftOut || !peer || this.excludedAtMs.has(peer)) continue;
      const message = `the peer left out the block of slot ${slot}, which another one sent`;
      this.sync.penalize(peer, PENALTY.wrong, { code: "NOT_FOUND", message, slot });
      this.exclude(peer);
    }
    this.#nextSlot = Math.max(this.#nextSlot, slot + 1);
    this.#answered = this.#answered.filter(({ to }) => to > this.#nextSlot);
    this.#askedAgain = undefined;
    this.#seen.delete(block.root);
    if (!batch.root) this.#counts.connected++;
    this.#unconnected.length = 0;
  }

  /** A peer's range may hold a side block in place of the one that is needed, below `slot`. */
  #askByRoot(peer: PeerState, root: Root, slot: number): boolean {
    const isAboveAnchor = slot > this.sync.deps.forkChoice.tree.anchor.slot + 1;
    if (!peer.source.requestRoots || !isAboveAnchor || this.#seen.has(root)) return false;
    const most = peer === this.#leader ? this.sync.options.aheadBytes / LOOKUP_BYTES : 0;
    const lookups = this.batches.findIndex((batch) => !batch.root);
    if (this.#isSearching || lookups >= Math.max(most, MAX_LOOKUPS)) return false;
    this.#seen.set(root, true);
    this.batches.unshift(new Batch({ from: slot, to: slot }, peer, root));
    return true;
  }

  #passOver({ peer, slot, root, chunk }: Download, batch: Batch): void {
    batch.blocks.shift();
    chunk.buffer.release();
    this.#seen.set(root, true);
    if (!batch.root) this.#counts.passedOver++;
    if (batch.root && root !== peer.head.root) return;
    if (this.#unconnected.push(slot) >= MAX_UNCONNECTED[this.#isSearching ? "inSearch" : "usual"])
      this.#excludeAsOtherBranch(peer);
  }

  #excludeAsOtherBranch(peer: PeerState): void {
    const [slot = this.#nextSlot] = this.#unconnected.splice(0);
    const { connected, passedOver } = this.#counts;
    const message = `the peer did not send the parent of its block of slot ${slot}`;
    this.exclude(peer);
    if (!this.#leader || this.importer.progress.last) return;
    // If most of the leader's blocks connected, starting from a lower slot cannot help.
    if (connected > passedOver) this.fail(peer, { code: "UNKNOWN_PARENT_BLOCK", message, slot });
    else this.miss = { slot, isFirstBlock: connected === 0 };
  }
}
