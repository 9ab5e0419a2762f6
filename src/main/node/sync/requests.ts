import type { BlockRef } from "../../../shared/bytes.js";
import { MIB, RESPONSE_TIMEOUT_MS } from "../../../shared/constants.js";
import { exactSlot, VerityError } from "../../../shared/errors.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import type { ReceivedChunk } from "../../engine/ingest/response-reader.js";
import { BufferPool, type PooledBuffer } from "../../engine/pool/buffer-pool.js";
import {
  type Batch,
  type BatchQueue,
  type DownloadingBatch,
  LOOKUP_BYTES,
  NOT_WANTED,
  type OpenRequest,
  type QueuedBatch,
} from "./batch.js";
import type { BlockQuery, download, ReceivedBlock } from "./download.js";
import type { DownloadMemory } from "./download-memory.js";
import type { Importer } from "./importer.js";
import type { SyncPeer } from "./peer-set.js";
import { FAILING_SCORE, type Offence } from "./penalties.js";
import type { PeerState, SyncPeers } from "./sync-peers.js";
import type { SyncTimer } from "./timer.js";
import type { Failure } from "./types.js";

export interface RequestDeps {
  readonly queue: BatchQueue;
  readonly peers: SyncPeers;
  readonly memory: DownloadMemory;
  readonly timer: SyncTimer;
  readonly importer: Importer;
  readonly timeoutMs: number;
  readonly download: typeof download;
  onRejected(chunk: ReceivedChunk, error: unknown, peer: SyncPeer): void;
}

/** The rest is kept for the first batch, which the import is waiting for. */
const LATER_BATCHES_SHARE = 7 / 8;

/** Throws if the block has no place in the answer. A peer that serves side blocks may have several in a slot. */
function requireRequested({ from, to, root, request }: DownloadingBatch, block: BlockRef): void {
  const { last, count } = request.received;
  const first = last?.slot ?? from;
  const isNew = block.root !== last?.root && count <= 4 * (to - from) + 8;
  const isAskedFor = root ? block.root === root : first <= block.slot && block.slot < to;
  if (isNew && isAskedFor) return;
  const message = `${block.root} came where ${root ?? `a new block of slots ${first} to ${to - 1}`} was due`;
  throw new VerityError("BLOCK_OUTSIDE_REQUEST", message, exactSlot(block.slot));
}

/** What a request that ends with an error says of its peer, unless the peer only lacks the blocks. */
function offenceOf({ code }: Failure, { peer, request }: DownloadingBatch): Offence {
  if (code === "DECODE_ERROR" || code === "BLOCK_OUTSIDE_REQUEST") return "invalid";
  if (code === "UNSUPPORTED_FORK") return "otherFork";
  if (request.received.count > 0) return code === "TIMEOUT" ? "late" : "incomplete";
  return code === "TIMEOUT" || peer.score.value < FAILING_SCORE ? "useless" : "failed";
}

/** Sends the requests of one pass, takes in their blocks, and judges their peers when they end. */
export class Requests {
  readonly #deps: RequestDeps;

  constructor(deps: RequestDeps) {
    this.#deps = deps;
  }

  /** Asks a peer for a part of a queued batch, and returns whether the memory allowed that. */
  send(queued: QueuedBatch, part: SlotRun, peer: PeerState): boolean {
    const { queue, memory, timer, timeoutMs, download, onRejected } = this.#deps;
    const bufferBytes = this.#bufferBytesFor({ ...part, root: queued.root });
    if (!this.#makeRoom(queued, Math.max(bufferBytes, 2 * memory.blockBytes))) return false;
    const startedMs = timer.now();
    const request: OpenRequest = {
      controller: new AbortController(),
      bufferBytes,
      startedMs,
      stalledBeforeMs: timer.stalledMs(),
      lastDataMs: startedMs,
      received: { count: 0, sizeBytes: 0 },
    };
    const batch = queue.start(queued, part, peer, request);
    timer.wakeBy(startedMs + timeoutMs);
    const end = (error?: unknown): void => {
      request.result = { error };
      timer.wake();
    };
    download(peer.source, batch, {
      bufferBytes,
      signal: request.controller.signal,
      take: (minBytes) => this.#takeBuffer(batch, minBytes),
      onBlock: (block) => this.#addBlock(batch, block),
      onMalformed: (chunk, error) => onRejected(chunk, error, peer.source),
    }).then(end, end);
    return true;
  }

  /** Ends each request that is answered, has failed or timed out, or whose peer is gone. */
  endFinished(): void {
    const { queue, peers, timer, timeoutMs } = this.#deps;
    for (const batch of queue.downloading) {
      const { result, startedMs, controller } = batch.request;
      // A penalty for an earlier request may have ended this one.
      if (controller.signal.aborted) continue;
      if (result?.error) this.#onError(batch, result.error);
      else if (result) this.#onAnswer(batch);
      else if (!peers.isUsable(batch.peer)) queue.endRequest(batch);
      else if (timer.hasPassed(startedMs + timeoutMs))
        this.#onError(
          batch,
          new VerityError("TIMEOUT", `no whole response within ${timeoutMs} ms`),
        );
    }
  }

  /** About a third of the answer, so that little of its last buffer stays empty. */
  #bufferBytesFor({ from, to, root }: BlockQuery): number {
    const { blockBytes, limitBytes } = this.#deps.memory;
    const wanted = root ? LOOKUP_BYTES : ((to - from) * blockBytes) / 3;
    const bounded = Math.max(Math.min(wanted, limitBytes / 16, 2 * MIB), MIB / 16);
    return 2 ** Math.round(Math.log2(bounded));
  }

  /** Returns whether a batch may take more memory. */
  #makeRoom(batch: Batch, bytes: number): boolean {
    const { queue, memory, importer } = this.#deps;
    if (batch !== queue.first) return memory.fits(bytes, LATER_BATCHES_SHARE);
    const hasBlocks = batch.state !== "queued" && batch.blocks.length > 0;
    if (hasBlocks || importer.pending.size > 0) return memory.fits(bytes);
    // With nothing to import no memory would come free, so the last batches give theirs up.
    for (const later of queue.batches.slice(1).reverse())
      if (later.state !== "queued" && !memory.fits(bytes)) queue.requeue(later);
    return true;
  }

  /** Without room the request ends, and its other slots are asked for later. */
  #takeBuffer(batch: DownloadingBatch, minBytes: number): PooledBuffer {
    const { memory } = this.#deps;
    const bytes = BufferPool.sizeFor(minBytes);
    if (this.#makeRoom(batch, bytes)) return memory.take(bytes);
    // Raises the block size estimate, or the request would be repeated with too little memory.
    if (bytes > batch.request.bufferBytes) memory.blockBytes = Math.max(memory.blockBytes, bytes);
    throw NOT_WANTED;
  }

  #addBlock(batch: DownloadingBatch, block: ReceivedBlock): void {
    const { queue, memory, timer } = this.#deps;
    const { peer, request } = batch;
    const { slot, root, parentRoot, hasProof, chunk } = block;
    // By root, an empty proof is an honest peer's way to say that it holds none.
    if (root === batch.root && !hasProof) {
      queue.endRequest(batch, { peerHasNone: true });
      timer.wake();
      return;
    }
    requireRequested(batch, block);
    chunk.buffer.retain();
    batch.blocks.push({ slot, root, parentRoot, hasProof, chunk, peer });
    const { received } = request;
    const isFirstBlock = received.count === 0;
    received.count++;
    received.sizeBytes += chunk.end - chunk.start;
    received.last = block;
    request.lastDataMs = timer.now();
    memory.countBlock(chunk.end - chunk.start);
    peer.hasSent = true;
    if (isFirstBlock) peer.score.reward(1);
    // A better score may allow another request. The blocks of later batches can wait.
    if (isFirstBlock || batch === queue.first) timer.wake();
  }

  #onAnswer(batch: DownloadingBatch): void {
    const { score, speed } = batch.peer;
    const { received, startedMs } = batch.request;
    this.#deps.queue.endRequest(batch, { peerHasNone: true });
    if (received.count === 0) {
      score.reward(0);
      return;
    }
    const elapsedMs = Math.max(this.#deps.timer.now() - startedMs, 1);
    speed.answerMs = (elapsedMs + (speed.answerMs || elapsedMs)) / 2;
    speed.bytesPerMs = received.sizeBytes / elapsedMs;
  }

  /** The blocks that came before the error are kept. */
  #onError(batch: DownloadingBatch, error: unknown): void {
    const { queue, peers, timer } = this.#deps;
    if (!(error instanceof VerityError) && error !== NOT_WANTED) throw error;
    // A server ends an answer that is not read in time.
    const wasStalled = timer.stalledMs() - batch.request.stalledBeforeMs > RESPONSE_TIMEOUT_MS / 2;
    if (!(error instanceof VerityError) || wasStalled) {
      queue.endRequest(batch);
    } else if (error.code === "RESOURCE_UNAVAILABLE") {
      this.#onRefusal(batch, error);
    } else {
      queue.endRequest(batch);
      peers.penalize(batch.peer, offenceOf(error, batch), error);
    }
  }

  /** By root, a refusal is an empty answer. For a range, it shows where the peer's blocks begin. */
  #onRefusal(batch: DownloadingBatch, refusal: Failure): void {
    const { queue, peers } = this.#deps;
    const { peer, root, from, request } = batch;
    queue.endRequest(batch, { peerHasNone: root !== undefined });
    if (root || request.received.count > 0) return;
    peer.lowestServed = Math.max(peer.lowestServed, from + 1);
    peers.penalize(peer, "incomplete", refusal);
  }
}
