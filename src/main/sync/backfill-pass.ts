import type { Root } from "../../shared/bytes.js";
import { Batch, type Download, type SlotRange } from "./batch.js";
import { Pass } from "./download-pass.js";
import type { PeerSyncState } from "./peer-sync-state.js";
import type { Failure } from "./types.js";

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
  partOf({ search: { lowestServed } }: PeerSyncState, range: SlotRange, slots: number): SlotRange {
    const { to } = range;
    const from = Math.max(range.from, to - slots);
    return { from: from >= lowestServed ? from : Math.floor((lowestServed + to) / 2), to };
  }

  protected serves({ search, hasSent, failure }: PeerSyncState, { to }: SlotRange): boolean {
    return to > search.lowestServed && (hasSent || failure?.code !== "TIMEOUT");
  }

  protected process(peer: PeerSyncState, batch: Batch, block: Download): boolean {
    const { slot, root } = block;
    const wanted = this.#wantedAt(slot);
    batch.blocks.shift();
    if (root === wanted && block.hasProof) this.importer.add({ block, peer });
    else block.chunk.buffer.release();
    // A side block has taken the place of the one that is wanted.
    if (wanted && root !== wanted && peer.source.requestRoots)
      this.batches.splice(1, 0, new Batch({ from: slot, to: slot + 1 }, peer, wanted));
    return true;
  }

  protected finished(peer: PeerSyncState, batch: Batch): void {
    const { batches } = this;
    const slot = this.#highestWanted(batch, (root) => batches.some((other) => other.root === root));
    if (slot < batch.from) return;
    const message = `the peer left out the block of slot ${slot}, or its proof`;
    const failure: Failure = { code: "NOT_FOUND", message, slot };
    peer.search.refused(slot, failure);
    if (slot <= peer.head.slot) this.sync.report(peer, failure);
    const lower = batches.findIndex(({ to }) => to <= batch.from);
    const rest = new Batch({ from: batch.from, to: slot + 1 });
    batches.splice(lower < 0 ? batches.length : lower, 0, rest);
  }

  /** The highest slot of the range whose block is wanted, or one below `from`. */
  #highestWanted({ from, to }: SlotRange, isAskedFor?: (root: Root) => boolean): number {
    for (let slot = to - 1; ; slot--) {
      const root = this.#wantedAt(slot);
      if (slot < from || (root && !isAskedFor?.(root))) return slot;
    }
  }

  #wantedAt(slot: number): Root | undefined {
    const root = this.sync.deps.proofs.wantedRootAt(slot);
    return root && this.importer.pending.has(root) ? undefined : root;
  }
}
