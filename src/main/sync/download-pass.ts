import { Batch, type Download, type SlotRange } from "./batch.js";
import { Importer } from "./importer.js";
import { MAX_FAILED_PASSES, type PeerSyncState } from "./peer-sync-state.js";
import type { SyncContext } from "./sync-context.js";
import type { Failure, SyncProgress } from "./types.js";

/** An excluded peer is used again at the first commit after this long. */
const EXCLUDED_MS = 30_000;

/** One run over a stretch of slots: batches download side by side, and are imported in order. */
export abstract class Pass {
  readonly phase: SyncProgress["phase"];
  readonly importer: Importer;
  /** The batches, in the order in which they are imported. */
  batches: Batch[];
  protected readonly sync: SyncContext;
  protected readonly excludedAtMs = new Map<PeerSyncState, number>();

  constructor(sync: SyncContext, phase: Pass["phase"], range: SlotRange) {
    this.sync = sync;
    this.phase = phase;
    this.batches = [new Batch(range)];
    for (const peer of sync.peers)
      if (peer.failedPasses[phase] >= MAX_FAILED_PASSES) this.excludedAtMs.set(peer, sync.nowMs);
    this.importer = new Importer(sync, (sender) => {
      sender.failedPasses[phase] = 0;
      for (const [peer, atMs] of this.excludedAtMs)
        if (sync.nowMs - atMs >= EXCLUDED_MS) this.excludedAtMs.delete(peer);
    });
  }

  /** The start or the end of `range` that one request to `peer`, of about `slots`, should cover. */
  abstract partOf(peer: PeerSyncState, range: SlotRange, slots: number): SlotRange;
  /** Whether the peer should have that part of the batch. */
  protected abstract serves(peer: PeerSyncState, batch: Batch): boolean;
  /** Deals with the first block of the first batch. Returns false if that has to wait. */
  protected abstract process(peer: PeerSyncState, batch: Batch, block: Download): boolean;
  /** The first batch has no block left, and is off the queue. */
  protected abstract finished(peer: PeerSyncState, batch: Batch): void;

  /** The part of `aheadBytes` that is reserved and not yet in use. */
  get reservedBytes(): number {
    return 0;
  }

  get hasImported(): boolean {
    return this.importer.progress.last !== undefined;
  }

  /** The batches that are downloading. */
  get requests(): Batch[] {
    return this.batches.filter(({ state }) => state === "downloading");
  }

  peersFor(batch: Batch): PeerSyncState[] {
    return this.sync.peers.filter(
      (peer) => !this.excludedAtMs.has(peer) && this.serves(peer, batch),
    );
  }

  /** Processes all that has nothing unanswered before it. Returns whether some peer may bring more. */
  advance(): boolean {
    for (let [batch] = this.batches; batch; [batch] = this.batches) {
      const { peer, blocks, state, pinnedTo } = batch;
      if (peer && blocks[0]) {
        if (!this.process(peer, batch, blocks[0])) return true;
      } else if (peer && state === "downloaded") {
        this.batches.shift();
        this.finished(peer, batch);
      } else if (pinnedTo && !this.peersFor(batch).includes(pinnedTo)) this.exclude(pinnedTo);
      else return this.peersFor(batch).length > 0;
    }
    return false;
  }

  /** Ends a batch's request, and queues what has not come. */
  endRequest(batch: Batch, isEmptyAnswer = false): void {
    this.batches.splice(this.batches.indexOf(batch), 1, ...batch.end(isEmptyAnswer));
  }

  /** Stops using the peer in this pass, and queues its batches for other peers. */
  exclude(peer: PeerSyncState): void {
    this.excludedAtMs.set(peer, this.sync.nowMs);
    this.batches = this.batches.flatMap((batch) => {
      if (batch.peer !== peer) return batch;
      batch.drop();
      return batch.from < batch.to ? new Batch(batch) : [];
    });
  }

  /** Excludes the peer, and counts the pass as failed for it. */
  fail(peer: PeerSyncState, failure: Failure): void {
    peer.failure = failure;
    peer.failedPasses[this.phase]++;
    this.exclude(peer);
  }

  /** Cancels every request, and waits for the blocks that are with the importer. */
  end(): ReturnType<Importer["finish"]> {
    for (const batch of this.batches.splice(0)) batch.drop();
    return this.importer.finish();
  }
}
