import type { Root } from "../../shared/bytes.js";
import { Batch, type Download, type SlotRange } from "./batch.js";
import { Pass } from "./pass.js";
import type { PeerState } from "./peer-state.js";

/** Fetches the blocks that the anchor's history names, newest first so that `servedFromSlot` falls. */
export class BackfillPass extends Pass {
  override advance(): boolean {
    super.advance();
    this.batches = this.batches.filter((batch) => {
      if (batch.state === "queued") batch.to = this.#highestWanted(batch) + 1;
      return batch.from < batch.to;
    });
    return super.advance();
  }

  /** A range that starts below a peer's window is refused whole, so the window is found by halving. */
  partOf({ lowestServed }: PeerState, range: SlotRange, slots: number): SlotRange {
    const { to } = range;
    const from = Math.max(range.from, to - slots);
    return { from: from >= lowestServed ? from : Math.floor((lowestServed + to) / 2), to };
  }

  protected serves({ lowestServed, hasSent, failure }: PeerState, { to }: SlotRange): boolean {
    return to > lowestServed && (hasSent || failure?.code !== "TIMEOUT");
  }

  protected process(block: Download, batch: Batch): boolean {
    const { peer, slot, root } = block;
    const wanted = this.#wantedAt(slot);
    batch.blocks.shift();
    if (root === wanted && block.hasProof) this.importer.add(block);
    else block.chunk.buffer.release();
    // A side block may have taken the place of the wanted one, or the answer may end between the two.
    const byRoot = peer.source.requestRoots && wanted;
    if (wanted && root !== wanted && !batch.pinnedTo)
      this.batches.splice(1, 0, new Batch({ from: slot, to: slot + 1 }, peer, byRoot));
    return true;
  }

  protected finished(peer: PeerState, batch: Batch): void {
    const { batches } = this;
    const slot = this.#highestWanted(batch, (at) =>
      batches.some(({ pinnedTo, from }) => pinnedTo && from === at),
    );
    if (slot < batch.from) return;
    const message = `the peer left out the block of slot ${slot}, or its proof`;
    peer.lowestServed = Math.max(peer.lowestServed, slot + 1);
    if (slot <= peer.head.slot) this.sync.report(peer, { code: "NOT_FOUND", message, slot });
    // The single slots that it was to be asked for are in vain, and go to others as one range.
    const inVain = batches.filter(({ pinnedTo, to }) => pinnedTo === peer && to <= slot);
    for (const single of inVain) single.drop();
    const from = Math.min(batch.from, ...inVain.map((single) => single.from));
    this.batches = batches.filter((other) => !inVain.includes(other));
    const lower = this.batches.findIndex(({ to }) => to <= from);
    this.batches.splice(lower < 0 ? batches.length : lower, 0, new Batch({ from, to: slot + 1 }));
  }

  /** The highest slot of the range whose block is wanted, or one below `from`. */
  #highestWanted({ from, to }: SlotRange, isAskedFor?: (slot: number) => boolean): number {
    let slot = to - 1;
    while (slot >= from && (!this.#wantedAt(slot) || isAskedFor?.(slot))) slot--;
    return slot;
  }

  #wantedAt(slot: number): Root | undefined {
    const root = this.sync.deps.history.wantedRootAt(slot);
    return root && this.importer.pending.has(root) ? undefined : root;
  }
}
