import type { Root } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import type { SyncProgress } from "../sync-result.js";
import { Batch, BatchQueue } from "./batches.js";
import type { Peer } from "./peer.js";
import { MAX_FAILED_PASSES, type Session } from "./session.js";
import type { Download, Failure, SlotRange } from "./types.js";

/** A block that is to be imported. */
export interface AcceptedBlock {
  readonly block: Download;
  readonly peer: Peer;
  /** The slots from this one up to the block's were taken as empty. */
  readonly from: number;
}

/** A peer that has left the pass returns with the first commit after this. */
const EXCLUDED_MS = 30_000;

/** One run over a stretch of slots: batches download side by side, and are imported in order. */
export abstract class Pass {
  readonly phase: SyncProgress["phase"];
  readonly batches = new BatchQueue();
  /** With the importer, in order. */
  readonly importing: AcceptedBlock[] = [];
  hasImported = false;
  protected readonly session: Session;
  /** The blocks that are accepted and not yet committed. */
  protected readonly pending = new Set<Root>();
  readonly #excludedAtMs = new Map<Peer, number>();

  constructor(session: Session, phase: Pass["phase"], range: SlotRange) {
    this.session = session;
    this.phase = phase;
    this.batches.list.push(new Batch(range));
    for (const peer of session.peers)
      if (peer.failedPasses[phase] >= MAX_FAILED_PASSES)
        this.#excludedAtMs.set(peer, session.nowMs);
  }

  /** The start or the end of `range` that one request to `peer`, of about `slots`, should cover. */
  abstract partOf(peer: Peer, range: SlotRange, slots: number): SlotRange;
  /** The peer does not hold the first slot of the batch. */
  abstract refused(peer: Peer, batch: Batch, failure: Failure): void;
  /** Whether the peer should have that part of `range`. */
  protected abstract serves(peer: Peer, range: SlotRange): boolean;
  /** Deals with the first block of the first batch. Returns false if that has to wait. */
  protected abstract process(peer: Peer, batch: Batch, block: Download): boolean;
  /** The first batch has no block left, and is off the queue. */
  protected abstract finished(peer: Peer, batch: Batch): void;

  /** Of `aheadBytes`, what is set aside and not yet in use. */
  get reservedBytes(): number {
    return 0;
  }

  /** Whether blocks are being imported, or some peer may yet bring the next. */
  get canGoOn(): boolean {
    const [next] = this.batches.list;
    return this.importing.length > 0 || (next !== undefined && this.peersFor(next).length > 0);
  }

  peersFor(batch: Batch): Peer[] {
    const peers = batch.isPinned && batch.peer ? [batch.peer] : [...this.session.peers];
    return peers.filter(
      (peer) => !this.#excludedAtMs.has(peer) && peer.isUsable && this.serves(peer, batch),
    );
  }

  /** Processes all that has nothing unanswered before it. */
  advance(): void {
    for (let [batch] = this.batches.list; batch?.peer; [batch] = this.batches.list) {
      const { peer, blocks, state } = batch;
      if (blocks[0]) {
        if (!this.process(peer, batch, blocks[0])) return;
      } else if (state === "downloaded") {
        this.batches.list.shift();
        this.finished(peer, batch);
      } else if (batch.isPinned && this.peersFor(batch).length === 0) this.exclude(peer);
      else return;
    }
  }

  committed(count: number): void {
    const { session } = this;
    for (const accepted of this.importing.splice(0, count)) {
      accepted.peer.failedPasses[this.phase] = 0;
      this.discard(accepted);
    }
    this.hasImported = session.hasImported = true;
    for (const [peer, atMs] of this.#excludedAtMs)
      if (session.nowMs - atMs >= EXCLUDED_MS) this.#excludedAtMs.delete(peer);
  }

  /** The import has stopped, so its blocks go back to the queue. Returns the one that it stopped at. */
  rewind(): AcceptedBlock {
    const accepted = this.importing.splice(0);
    this.putBack(accepted);
    return present(accepted[0], "the block that failed");
  }

  /** Does without the peer and what it has sent. */
  exclude(peer: Peer): void {
    this.#excludedAtMs.set(peer, this.session.nowMs);
    this.batches.requeue(peer);
  }

  /** The same, and the pass counts as one that failed with this peer. */
  fail(peer: Peer, failure: Failure): void {
    this.session.report(peer, failure);
    peer.failure = failure;
    peer.failedPasses[this.phase]++;
    this.exclude(peer);
  }

  /** The importer must have stopped. */
  end(): void {
    for (const batch of this.batches.list.splice(0)) batch.drop();
    for (const accepted of this.importing.splice(0)) this.discard(accepted);
  }

  protected isExcluded(peer: Peer): boolean {
    return this.#excludedAtMs.has(peer);
  }

  protected import(accepted: AcceptedBlock): void {
    this.pending.add(accepted.block.root);
    this.importing.push(accepted);
    this.session.driver.import(accepted.block);
  }

  protected discard({ block }: AcceptedBlock): void {
    this.pending.delete(block.root);
    block.chunk.buffer.release();
  }

  protected putBack(blocks: readonly AcceptedBlock[]): void {
    const batches = blocks.map(({ block, peer, from }) => {
      this.pending.delete(block.root);
      const batch = new Batch({ from, to: block.slot + 1 });
      batch.blocks.push(block);
      return Object.assign(batch, { peer, state: "downloaded" });
    });
    this.batches.list = [...batches, ...this.batches.list];
  }
}
