import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { VerityError } from "../../shared/errors.js";
import { BufferPool, type PooledBuffer } from "../pool/buffer-pool.js";
import { type Batch, type Download, NOT_WANTED } from "./batch.js";
import { download } from "./download.js";
import type { Pass } from "./download-pass.js";
import { logRejectedChunk } from "./log-rejected-chunk.js";
import { PENALTY, type PeerSyncState } from "./peer-sync-state.js";
import type { SyncContext } from "./sync-context.js";
import type { Failure } from "./types.js";

/** A peer whose request fails with a score below this leaves the pass. */
const FAILING_SCORE = -22;

/** Sends the requests of a pass, and scores their answers. */
export class Requests {
  /** Peers to ban once their earlier blocks are imported, since those may show a worse fault. */
  readonly #toBan = new Map<PeerSyncState, Failure>();
  readonly #sync: SyncContext;
  readonly #pass: Pass;
  #error: unknown;

  constructor(sync: SyncContext, pass: Pass) {
    this.#sync = sync;
    this.#pass = pass;
  }

  /** Whether a batch may take one more buffer. An eighth is kept for the one that is needed next. */
  hasRoom(batch: Batch, bytes: number): boolean {
    const [{ options, heldBytes }, pass] = [this.#sync, this.#pass];
    const freeBytes = options.aheadBytes - heldBytes - bytes;
    if (batch !== pass.batches[0]) return freeBytes - pass.reservedBytes >= options.aheadBytes / 8;
    // With nothing to import, no memory would ever come free.
    return freeBytes >= 0 || pass.importer.pending.size + batch.blocks.length === 0;
  }

  send(peer: PeerSyncState, batch: Batch): void {
    const sync = this.#sync;
    const { nowMs, blockedMs } = sync;
    Object.assign(batch, { state: "downloading", peer, startedMs: nowMs, lastDataMs: nowMs });
    download(peer.source, batch, {
      take: (minBytes) => this.#take(batch, BufferPool.sizeFor(minBytes)),
      received: (block) => this.#received(peer, batch, block),
      undecodable: (chunk, error) =>
        logRejectedChunk(sync.deps.rejections, chunk, error, peer.source),
    }).then(
      () => this.#ended(peer, batch),
      (error: unknown) => {
        if (!(error instanceof VerityError) && error !== NOT_WANTED) this.#error ??= error;
        // A server ends an answer that is not read in time.
        const isOurs =
          !(error instanceof VerityError) || sync.blockedMs - blockedMs > RESPONSE_TIMEOUT_MS / 2;
        if (!isOurs) this.#ended(peer, batch, error);
        else if (batch.state === "downloading") this.#pass.endRequest(batch);
      },
    );
  }

  /** Ends requests that timed out or whose peer left, and carries out pending bans. */
  check(): void {
    if (this.#error) throw this.#error;
    const { nowMs, options } = this.#sync;
    const message = `no whole response within ${options.timeoutMs} ms`;
    for (const batch of this.#pass.requests) {
      if (batch.state !== "downloading") continue;
      if (!batch.peer?.isUsable) this.#pass.endRequest(batch);
      else if (nowMs - batch.startedMs >= options.timeoutMs)
        this.#ended(batch.peer, batch, { code: "TIMEOUT", message });
    }
    for (const [peer, failure] of this.#toBan) {
      if ([...this.#pass.importer.pending.values()].some((sent) => sent.peer === peer)) continue;
      this.#toBan.delete(peer);
      this.#sync.ban(peer, failure);
    }
  }

  #take(batch: Batch, bytes: number): PooledBuffer {
    const sync = this.#sync;
    if (!this.hasRoom(batch, bytes)) {
      // Raises the block size estimate, or the request would be repeated with too little memory.
      if (bytes > batch.bufferBytes) sync.blockBytes = Math.max(sync.blockBytes, bytes);
      throw NOT_WANTED;
    }
    sync.heldBytes += bytes;
    return sync.deps.buffers.take(bytes, () => {
      sync.heldBytes -= bytes;
    });
  }

  #received(peer: PeerSyncState, batch: Batch, block: Download): void {
    const sync = this.#sync;
    batch.add(block);
    batch.lastDataMs = sync.nowMs;
    peer.hasSent = true;
    if (batch.received.count === 1) peer.score.reward(1);
    sync.blockBytes += (block.chunk.end - block.chunk.start - sync.blockBytes) / 8;
    if (batch === this.#pass.batches[0]) sync.wake();
  }

  #ended(peer: PeerSyncState, batch: Batch, failure?: Failure): void {
    const [sync, pass] = [this.#sync, this.#pass];
    if (batch.state !== "downloading") return;
    const isEmpty = !batch.received.last;
    const code = batch.root && failure?.code === "RESOURCE_UNAVAILABLE" ? undefined : failure?.code;
    pass.endRequest(batch, isEmpty && !code);
    sync.wake();
    if (!failure || !code) {
      const elapsedMs = Math.max(sync.nowMs - batch.startedMs, 1);
      const answerMs = (elapsedMs + (peer.speed.answerMs || elapsedMs)) / 2;
      if (isEmpty) peer.score.reward(0);
      else Object.assign(peer.speed, { answerMs, bytesPerMs: batch.received.bytes / elapsedMs });
    } else if (code === "RESOURCE_UNAVAILABLE") {
      if (!isEmpty) return;
      peer.search.refused(batch.from, failure);
      sync.report(peer, failure);
    } else if (["DECODE_ERROR", "BLOCK_OUTSIDE_REQUEST", "UNSUPPORTED_FORK"].includes(code)) {
      if (code === "UNSUPPORTED_FORK") sync.penalize(peer, PENALTY.wrong, failure);
      else this.#toBan.set(peer, failure);
      // The blocks before the fault stand.
      peer.isDropped = true;
    } else if (isEmpty || code === "TIMEOUT") {
      sync.penalize(peer, code === "TIMEOUT" ? PENALTY.late : PENALTY.failed, failure);
      if (isEmpty && (code === "TIMEOUT" || peer.score.value < FAILING_SCORE))
        pass.fail(peer, failure);
    } else sync.report(peer, failure);
  }
}
