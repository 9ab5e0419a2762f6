import type { BlockRef } from "../../../shared/bytes.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import type { BlockQuery, ReceivedBlock } from "./download.js";
import type { PeerState } from "./sync-peers.js";

interface Wanted extends BlockQuery {
  /** The only peer that may be asked, if there is one. */
  readonly pinnedTo?: PeerState | undefined;
}

/** A block that a peer has sent, and that has not been checked. It holds the buffer of its chunk. */
export interface DownloadedBlock extends ReceivedBlock {
  readonly peer: PeerState;
}

export interface OpenRequest {
  readonly controller: AbortController;
  /** The size of the buffers that its answer is read into. */
  readonly bufferBytes: number;
  readonly startedMs: number;
  /** `SyncTimer.stalledMs` when it started. */
  readonly stalledBeforeMs: number;
  lastDataMs: number;
  /** Counts the blocks so far, those that the pass has taken included. */
  readonly received: { count: number; sizeBytes: number; last?: BlockRef };
  /** Set once the response has ended. The sync's next step acts on it. */
  result?: { readonly error: unknown };
}

export interface QueuedBatch extends Wanted {
  readonly state: "queued";
}

export interface DownloadingBatch extends Wanted {
  readonly state: "downloading";
  readonly peer: PeerState;
  readonly request: OpenRequest;
  /** Those that the pass has not taken yet. */
  readonly blocks: DownloadedBlock[];
}

export interface DownloadedBatch extends Wanted {
  readonly state: "downloaded";
  readonly peer: PeerState;
  readonly isEmpty: boolean;
  /** Those that the pass has not taken yet. */
  readonly blocks: DownloadedBlock[];
}

/**
 *     queued ──start──▶ downloading ──endRequest──▶ downloaded ──removeFirst──▶ done
 *        ▲                  │                           │
 *        └──── the slots that did not come, or requeue ─┘
 */
export type Batch = QueuedBatch | DownloadingBatch | DownloadedBatch;

export const MAX_BATCH_SLOTS = 256;
/** The buffer that a request by root starts with, which holds a real block. */
export const LOOKUP_BYTES = 256 * 1024;
/** Made once: `abort` would otherwise take a stack trace for every request. */
export const NOT_WANTED = new DOMException("the answer is no longer wanted", "AbortError");

const queued = ({ from, to, root, pinnedTo }: Wanted): QueuedBatch => ({
  state: "queued",
  from,
  to,
  root,
  pinnedTo,
});

/** The peer that has been asked for a batch, or else the one that must be. */
export const peerOf = (batch: Batch): PeerState | undefined =>
  batch.state === "queued" ? batch.pinnedTo : batch.peer;

function discard(batch: Batch): void {
  if (batch.state === "queued") return;
  if (batch.state === "downloading") batch.request.controller.abort(NOT_WANTED);
  for (const { chunk } of batch.blocks.splice(0)) chunk.buffer.release();
}

/** The batches of one pass, in the order in which they are imported. Only this class changes a batch's state. */
export class BatchQueue {
  #batches: Batch[] = [];

  get batches(): readonly Batch[] {
    return this.#batches;
  }

  get first(): Batch | undefined {
    return this.#batches[0];
  }

  get downloading(): DownloadingBatch[] {
    return this.#batches.filter((batch) => batch.state === "downloading");
  }

  /** Queues a batch at a place in the order, by default the first. */
  insert(wanted: Wanted, index = 0): void {
    this.#batches.splice(index, 0, queued(wanted));
  }

  /** `part` is the start or the end of the batch. The rest stays queued, after it. */
  start(
    batch: QueuedBatch,
    part: SlotRun,
    peer: PeerState,
    request: OpenRequest,
  ): DownloadingBatch {
    const { from, to } = part;
    const started = { ...batch, from, to, state: "downloading", peer, request } as const;
    const downloading: DownloadingBatch = { ...started, blocks: [] };
    const rest = from === batch.from ? { ...batch, from: to } : { ...batch, to: from };
    this.#replace(batch, rest.from < rest.to ? [downloading, rest] : [downloading]);
    return downloading;
  }

  /**
   * Cancels the request, and keeps its blocks. An answer may end early, so the slots after its last
   * block are queued again. An answer with no block stands only if the peer said that it has none.
   */
  endRequest(batch: DownloadingBatch, { peerHasNone = false } = {}): void {
    const { request, ...rest } = batch;
    const { last } = request.received;
    request.controller.abort(NOT_WANTED);
    const downloaded: DownloadedBatch = { ...rest, state: "downloaded", isEmpty: !last };
    if (!last) {
      this.#replace(batch, [peerHasNone ? downloaded : queued(batch)]);
    } else if (batch.root || last.slot + 1 === batch.to) {
      this.#replace(batch, [downloaded]);
    } else {
      const next = last.slot + 1;
      this.#replace(batch, [{ ...downloaded, to: next }, queued({ ...batch, from: next })]);
    }
  }

  /** Takes the first block of the first batch. Its buffer now belongs to the caller. */
  takeBlock(): void {
    if (this.first?.state !== "queued") this.first?.blocks.shift();
  }

  removeFirst(): void {
    this.#batches.shift();
  }

  /** Drops what has come for a batch, to fetch it again later. */
  requeue(batch: Batch): void {
    discard(batch);
    this.#replace(batch, [queued(batch)]);
  }

  /** Drops all that a peer has sent or was to be asked for, and queues those slots for any peer. */
  requeueAllOf(peer: PeerState): void {
    this.#batches = this.#batches.flatMap((batch) => {
      if (peerOf(batch) !== peer) return batch;
      discard(batch);
      const { from, to } = batch;
      return from < to ? queued({ from, to }) : [];
    });
  }

  /** Moves the end of each queued batch, and removes those that then have no slot. */
  shortenQueued(endOf: (batch: QueuedBatch) => number): void {
    this.#batches = this.#batches.flatMap<Batch>((batch) => {
      if (batch.state !== "queued") return batch;
      const to = endOf(batch);
      return batch.from < to ? { ...batch, to } : [];
    });
  }

  /** Removes these batches, by default all, with their requests and blocks. */
  remove(batches: readonly Batch[] = this.#batches): void {
    const removed = new Set(batches);
    for (const batch of removed) discard(batch);
    this.#batches = this.#batches.filter((batch) => !removed.has(batch));
  }

  #replace(batch: Batch, replacements: readonly Batch[]): void {
    const index = this.#batches.indexOf(batch);
    if (index < 0) throw new Error("broken invariant: the batch is not in the queue");
    this.#batches.splice(index, 1, ...replacements);
  }
}
