import type { Root } from "../../../shared/bytes.js";
import { Batch } from "./batches.js";
import { Pass } from "./pass.js";
import type { Peer } from "./peer.js";
import type { Session } from "./session.js";
import type { Download, Failure, SlotRange } from "./types.js";

/**
 * Fetches the blocks below the anchor, the newest batch first so that each lowers `servedFromSlot`.
 * The anchor's history names every block, so one that is left out or on a side branch is seen at once.
 */
export class BackfillPass extends Pass {
  constructor(session: Session, range: SlotRange) {
    super(session, "backfill", range);
    for (const peer of session.peers)
      if (!peer.hasSent && peer.failure?.code === "TIMEOUT") this.exclude(peer);
  }

  override advance(): void {
    super.advance();
    const { batches } = this;
    for (const batch of batches.list)
      while (batch.state === "queued" && batch.to > batch.from && !this.#wantedAt(batch.to - 1))
        batch.to--;
    const isSpent = ({ from, to }: Batch): boolean => from === to;
    if (!batches.list.some(isSpent)) return;
    batches.list = batches.list.filter((batch) => !isSpent(batch));
    this.advance();
  }

  /** A range that starts below a peer's window is refused whole, so the window is found by halving. */
  partOf({ search: { lowestServed } }: Peer, range: SlotRange, slots: number): SlotRange {
    const { to } = range;
    const from = Math.max(range.from, to - slots);
    return { from: from >= lowestServed ? from : Math.floor((lowestServed + to) / 2), to };
  }

  refused(peer: Peer, { from }: Batch, failure: Failure): void {
    this.session.report(peer, failure);
    peer.search.refused(from, failure);
  }

  protected serves({ search }: Peer, { to }: SlotRange): boolean {
    return to > search.lowestServed;
  }

  protected process(peer: Peer, batch: Batch, block: Download): boolean {
    const { slot, root, hasProof, chunk } = block;
    const wanted = this.#wantedAt(slot);
    batch.blocks.shift();
    if (root === wanted && hasProof) this.import({ block, peer, from: slot });
    else chunk.buffer.release();
    // A side block has taken the place of the one that is wanted.
    if (wanted && root !== wanted && peer.source.requestRoots)
      this.batches.list.splice(1, 0, new Batch({ from: slot, to: slot + 1 }, peer, wanted));
    return true;
  }

  protected finished(peer: Peer, { from, to }: Batch): void {
    const { list } = this.batches;
    const isLeftOut = (slot: number): boolean => {
      const wanted = this.#wantedAt(slot);
      return wanted !== undefined && !list.some(({ root }) => root === wanted);
    };
    let slot = to - 1;
    while (slot >= from && !isLeftOut(slot)) slot--;
    if (slot < from) return;
    const message = `the peer left out the block of slot ${slot}, or its proof`;
    const failure: Failure = { code: "NOT_FOUND", message, slot };
    peer.search.refused(slot, failure);
    if (slot <= peer.head.slot) this.session.report(peer, failure);
    const lower = list.findIndex((batch) => batch.to <= from);
    list.splice(lower < 0 ? list.length : lower, 0, new Batch({ from, to: slot + 1 }));
  }

  #wantedAt(slot: number): Root | undefined {
    const root = this.session.chain.wantedRootAt(slot);
    return root && this.pending.has(root) ? undefined : root;
  }
}
