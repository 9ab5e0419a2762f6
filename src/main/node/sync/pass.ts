import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import type { Batch, BatchQueue, DownloadedBatch, DownloadedBlock } from "./batch.js";
import type { Importer } from "./importer.js";
import type { LocalChain } from "./local-chain.js";
import type { PeerState, SyncPeers } from "./sync-peers.js";

export interface PassDeps {
  readonly chain: LocalChain;
  readonly peers: SyncPeers;
  /** It is empty at first. */
  readonly queue: BatchQueue;
  readonly importer: Importer;
}

/**
 * One run over a stretch of slots. Its batches download side by side, and their blocks go to the
 * importer in order. Each kind of pass decides who is asked, and what becomes of a block.
 */
export abstract class Pass {
  readonly peers: SyncPeers;
  readonly queue: BatchQueue;
  readonly importer: Importer;
  protected readonly chain: LocalChain;

  constructor({ chain, peers, queue, importer }: PassDeps) {
    this.chain = chain;
    this.peers = peers;
    this.queue = queue;
    this.importer = importer;
  }

  /** The start or the end of `range` that one request to `peer`, of about `slots`, should cover. */
  abstract partOf(peer: PeerState, range: SlotRun, slots: number): SlotRun;
  /** Whether the peer should have that part of the batch. */
  protected abstract serves(peer: PeerState, batch: Batch): boolean;
  /**
   * Takes the first block of the first batch, or queues a batch ahead of it. Returns false if the
   * block has to wait for the importer.
   */
  protected abstract onBlock(block: DownloadedBlock, batch: Batch): boolean;
  /** The first batch has no block left, and is off the queue. */
  protected abstract onBatchEnd(batch: DownloadedBatch): void;

  peersFor(batch: Batch): PeerState[] {
    return this.peers.askable.filter((peer) => this.serves(peer, batch));
  }

  /** Handles all that has nothing unanswered before it. Returns false once no peer can bring more. */
  advance(): boolean {
    const canGoOn = this.#handleAnswered();
    for (const { head } of this.peers.usable) this.importer.onHeadReported(head.root);
    return canGoOn;
  }

  #handleAnswered(): boolean {
    for (let batch = this.queue.first; batch; batch = this.queue.first) {
      const block = batch.state === "queued" ? undefined : batch.blocks[0];
      if (block) {
        if (!this.onBlock(block, batch)) return true;
      } else if (batch.state === "downloaded") {
        this.queue.removeFirst();
        this.onBatchEnd(batch);
      } else if (batch.pinnedTo && !this.peersFor(batch).includes(batch.pinnedTo)) {
        this.peers.penalize(batch.pinnedTo, "unsuitable");
      } else {
        return this.peersFor(batch).length > 0;
      }
    }
    return false;
  }
}
