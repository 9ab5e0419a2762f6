import type { Root } from "../../../shared/bytes.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import type { Batch, DownloadedBatch, DownloadedBlock } from "./batch.js";
import { Pass, type PassDeps } from "./pass.js";
import type { PeerState } from "./sync-peers.js";

/** Fetches the blocks that the checkpoint's history names, newest first so that `servedFromSlot` falls. */
export class BackfillPass extends Pass {
  constructor(deps: PassDeps, range: SlotRun) {
    super(deps);
    this.queue.insert(range);
  }

  /** It also drops the queued slots that are empty or stored by now, and ends when a peer is to be followed. */
  override advance(): boolean {
    super.advance();
    this.queue.shortenQueued((batch) => this.#highestWanted(batch) + 1);
    return super.advance() && this.peers.toFollow.length === 0;
  }

  /** A range that starts below a peer's window is refused whole, so the window is found by halving. */
  partOf({ lowestServed }: PeerState, range: SlotRun, slots: number): SlotRun {
    const { to } = range;
    const from = Math.max(range.from, to - slots);
    return { from: from >= lowestServed ? from : Math.floor((lowestServed + to) / 2), to };
  }

  protected serves({ lowestServed, hasSent, lastFailure }: PeerState, { to }: Batch): boolean {
    const isSilent = !hasSent && (lastFailure.backfill ?? lastFailure.forward)?.code === "TIMEOUT";
    return to > lowestServed && !isSilent;
  }

  protected onBlock(block: DownloadedBlock, batch: Batch): boolean {
    const { peer, slot, root } = block;
    const wanted = this.#wantedAt(slot);
    this.queue.takeBlock();
    if (root === wanted && block.hasProof) this.importer.add(block);
    else block.chunk.buffer.release();
    // The peer sent a side block, and may still hold the wanted one. So it is asked for that slot alone.
    if (wanted && root !== wanted && !batch.pinnedTo) {
      const byRoot = peer.source.requestRoots && wanted;
      this.queue.insert({ from: slot, to: slot + 1, root: byRoot, pinnedTo: peer }, 1);
    }
    return true;
  }

  /** A peer that left out a wanted block is taken to hold nothing from there down. */
  protected onBatchEnd(batch: DownloadedBatch): void {
    const { peer } = batch;
    const singles = this.queue.batches.filter(({ pinnedTo }) => pinnedTo);
    const slot = this.#highestWanted(batch, (at) => singles.some(({ from }) => from === at));
    if (slot < batch.from) return;
    peer.lowestServed = Math.max(peer.lowestServed, slot + 1);
    const message = `the peer left out the block of slot ${slot}, or its proof`;
    if (slot <= peer.head.slot)
      this.peers.penalize(peer, "incomplete", { code: "NOT_FOUND", message, slot });

    // Other peers are asked for these slots, together with the lower ones that were kept for this peer.
    const lower = singles.filter(({ pinnedTo, to }) => pinnedTo === peer && to <= slot);
    const from = Math.min(batch.from, ...lower.map((single) => single.from));
    this.queue.remove(lower);
    const { batches } = this.queue;
    const firstBelow = batches.findIndex(({ to }) => to <= from);
    this.queue.insert({ from, to: slot + 1 }, firstBelow < 0 ? batches.length : firstBelow);
  }

  /** The highest slot of the range whose block is wanted, or one below `from`. */
  #highestWanted({ from, to }: SlotRun, isAskedFor?: (slot: number) => boolean): number {
    let slot = to - 1;
    while (slot >= from && (!this.#wantedAt(slot) || isAskedFor?.(slot))) slot--;
    return slot;
  }

  #wantedAt(slot: number): Root | undefined {
    const root = this.chain.wantedRootAt(slot);
    return root && this.importer.pending.has(root) ? undefined : root;
  }
}
