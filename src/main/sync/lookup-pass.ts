import type { Root } from "../../shared/bytes.js";
import { Batch, type Download, type SlotRange } from "./batch.js";
import { Pass } from "./pass.js";
import type { PeerState } from "./peer-state.js";
import type { SyncContext } from "./sync-context.js";

/** Ranges bring a longer chain far sooner than one request for each block. */
export const MAX_LOOKUP_BLOCKS = 32;
const NO_SLOTS = { from: 0, to: 0 };

/** Asks one peer for a block by root, and then for each parent until one is stored. */
export class LookupPass extends Pass {
  constructor(sync: SyncContext, peer: PeerState, root: Root) {
    super(sync, "forward", NO_SLOTS);
    this.batches = [new Batch(NO_SLOTS, peer, root)];
  }

  partOf(_: PeerState, range: SlotRange): SlotRange {
    return range;
  }

  /** Nothing is tried twice, since the caller has other peers. */
  protected serves(): boolean {
    return this.sync.faults.length === 0;
  }

  protected process(block: Download, batch: Batch): boolean {
    const { peer, slot, parentRoot } = block;
    const isAboveAnchor = slot > this.sync.deps.forkChoice.tree.anchor.slot + 1;
    if (this.importer.has(parentRoot)) {
      batch.blocks.shift();
      this.importer.offer(block);
    } else if (isAboveAnchor && this.batches.length < MAX_LOOKUP_BLOCKS)
      this.batches.unshift(new Batch(NO_SLOTS, peer, parentRoot));
    else this.exclude(peer);
    return true;
  }

  protected finished(peer: PeerState, { received }: Batch): void {
    if (received.count === 0) this.exclude(peer);
  }
}
