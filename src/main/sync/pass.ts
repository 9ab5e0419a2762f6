import { Batch, type Download, type SlotRange } from "./batch.js";
import { type FailedBlock, Importer } from "./importer.js";
import { MAX_FAILED_PASSES, type PeerState } from "./peer-state.js";
import { PENALTY, type SyncContext } from "./sync-context.js";
import type { Failure, SyncProgress } from "./types.js";

/** An excluded peer is used again at the first commit after this long. */
const EXCLUDED_MS = 30_000;

/** One run over a stretch of slots: batches download side by side, and are imported in order. */
export abstract class Pass {
  readonly sync: SyncContext;
  readonly phase: SyncProgress["phase"];
  readonly importer: Importer;
  /** The batches, in the order in which they are imported. */
  batches: Batch[];
  protected readonly excludedAtMs = new Map<PeerState, number>();

  constructor(sync: SyncContext, phase: Pass["phase"], range: SlotRange) {
    this.sync = sync;
    this.phase = phase;
    this.batches = [new Batch(range)];
    for (const peer of sync.peers)
      if (peer.failedPasses[phase] >= MAX_FAILED_PASSES) this.excludedAtMs.set(peer, sync.nowMs);
    this.importer = new Importer(sync, (block) => {
      block.peer.failedPasses[phase] = 0;
      for (const [peer, atMs] of this.excludedAtMs)
        if (sync.nowMs - atMs >= EXCLUDED_MS) this.excludedAtMs.delete(peer);
    });
  }

  /** The start or the end of `range` that one request to `peer`, of about `slots`, should cover. */
  abstract partOf(peer: PeerState, range: SlotRange, slots: number): SlotRange;
  /** Whether the peer should have that part of the batch. */
  protected abstract serves(peer: PeerState, batch: Batch): boolean;
  /** Deals with the first block of the first batch. Returns false if that has to wait. */
  protected abstract process(block: Download, batch: Batch): boolean;
  /** The first batch has no block left, and is off the queue. */
  protected abstract finished(peer: PeerState, batch: Batch): void;

  /** The batches that are downloading. */
  get requests(): Batch[] {
    return this.batches.filter(({ state }) => state === "downloading");
  }

  peersFor(batch: Batch): PeerState[] {
    const { sync, excludedAtMs } = this;
    return sync.peers.filter((peer) => !excludedAtMs.has(peer) && this.serves(peer, batch));
  }

  /** Processes all that has nothing unanswered before it. Returns whether some peer may bring more. */
  advance(): boolean {
    const canGoOn = this.#processAnswered();
    for (const { head } of this.sync.peers) this.importer.gate.report(head.root);
    return canGoOn;
  }

  #processAnswered(): boolean {
    for (let [batch] = this.batches; batch; [batch] = this.batches) {
      const { peer, blocks, state, pinnedTo } = batch;
      if (blocks[0]) {
        if (!this.process(blocks[0], batch)) return true;
      } else if (peer && state === "downloaded") {
        this.batches.shift();
        this.finished(peer, batch);
      } else if (pinnedTo && !this.peersFor(batch).includes(pinnedTo)) this.exclude(pinnedTo);
      else return this.peersFor(batch).length > 0;
    }
    return false;
  }

  /** Returns whether a batch may take more memory. The first has an eighth kept for it, and may cancel others. */
  makeRoom(batch: Batch, bytes: number): boolean {
    const { sync, batches } = this;
    const fits = (share = 1): boolean => sync.heldBytes + bytes <= share * sync.options.aheadBytes;
    if (batch !== batches[0]) return fits(7 / 8);
    if (this.importer.pending.size + batch.blocks.length + batch.chunks.length > 0) return fits();
    // With nothing to import no memory would come free, so the last batches are queued again.
    for (let at = batches.length - 1; at > 0 && !fits(); at--) {
      const last = batches[at];
      if (!last || last.state === "queued") continue;
      last.drop();
      batches[at] = new Batch(last, last.pinnedTo, last.root);
    }
    return true;
  }

  /** Ends a batch's request, and queues what has not come. */
  endRequest(batch: Batch, isEmptyAnswer = false): void {
    this.batches.splice(this.batches.indexOf(batch), 1, ...batch.end(isEmptyAnswer));
  }

  /** Stops using the peer in this pass, and queues its batches for other peers. */
  exclude(peer: PeerState): void {
    this.excludedAtMs.set(peer, this.sync.nowMs);
    this.batches = this.batches.flatMap((batch) => {
      if (batch.peer !== peer) return batch;
      batch.drop();
      return batch.from < batch.to ? new Batch(batch) : [];
    });
  }

  /** Penalizes and excludes the peer, and counts the pass as failed for it. */
  fail(peer: PeerState, failure: Failure): void {
    this.sync.penalize(peer, PENALTY.wrong, failure);
    peer.failure = failure;
    peer.failedPasses[this.phase]++;
    this.exclude(peer);
  }

  /** Cancels every request, and waits for the blocks that are with the importer. */
  end(onEnd: (failed?: FailedBlock) => void): Promise<void> {
    for (const batch of this.batches.splice(0)) batch.drop();
    return this.importer.finish(onEnd);
  }
}
