import type { Root } from "../../../shared/bytes.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import type { DownloadedBatch, DownloadedBlock } from "./batch.js";
import { Pass, type PassDeps } from "./pass.js";
import type { PeerState } from "./sync-peers.js";

/** Ranges bring a longer chain far sooner than one request for each block. */
export const MAX_LOOKUP_BLOCKS = 32;

/** Asks one peer for a block by root, and then for each parent until one is stored. */
export class LookupPass extends Pass {
  constructor(deps: PassDeps, peer: PeerState, root: Root) {
    super(deps);
    this.#askFor(root, peer);
  }

  partOf(_: PeerState, range: SlotRun): SlotRun {
    return range;
  }

  /** Nothing is tried twice, since the caller has other peers. */
  protected serves(): boolean {
    return this.peers.faults.length === 0;
  }

  protected onBlock(block: DownloadedBlock): boolean {
    const { peer, slot, parentRoot } = block;
    const isAboveCheckpoint = slot > this.chain.checkpointSlot() + 1;
    if (this.importer.has(parentRoot)) {
      this.queue.takeBlock();
      this.importer.offer(block);
    } else if (isAboveCheckpoint && this.queue.batches.length < MAX_LOOKUP_BLOCKS) {
      this.#askFor(parentRoot, peer);
    } else {
      this.peers.penalize(peer, "unsuitable");
    }
    return true;
  }

  protected onBatchEnd({ peer, isEmpty }: DownloadedBatch): void {
    if (isEmpty) this.peers.penalize(peer, "unsuitable");
  }

  #askFor(root: Root, peer: PeerState): void {
    this.queue.insert({ from: 0, to: 0, root, pinnedTo: peer });
  }
}
