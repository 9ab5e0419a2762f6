import { MIB } from "../../../shared/constants.js";
import {
  type BatchQueue,
  type DownloadingBatch,
  MAX_BATCH_SLOTS,
  type QueuedBatch,
} from "./batch.js";
import type { DownloadMemory } from "./download-memory.js";
import type { Pass } from "./pass.js";
import { AVOIDED_SCORE } from "./penalties.js";
import type { Requests } from "./requests.js";
import type { PeerState } from "./sync-peers.js";
import type { SyncTimer } from "./timer.js";

export interface SchedulerDeps {
  readonly pass: Pass;
  readonly requests: Requests;
  readonly memory: DownloadMemory;
  readonly timer: SyncTimer;
  /** The caller's own choice of a batch's size, if it made one. */
  readonly rangeSlots: number | undefined;
}

const MAX_REQUESTS = 64;
/** Bounds the queue where blocks are tiny or slots empty. */
const MAX_BATCHES = 1024;
/** Larger batches save round trips; smaller ones spread over more peers and lose less to a slow one. */
const BATCH = { bytes: 3 * MIB, maxShare: 3 / 32 };
/** A request costs both ends as much CPU as many blocks do, so a fast peer gets this long's worth. */
const FAST_BATCH_MS = 250;
/** The share of `aheadBytes` that requests are planned for, since blocks may be larger than expected. */
const PLANNED_SHARE = 3 / 4;
/** A request is late after twice as long as an idle peer takes, and never sooner than this. */
const MIN_LATE_MS = 500;

export function batchSlots({ limitBytes, blockBytes }: DownloadMemory, peer: PeerState): number {
  const fastBytes = peer.score.value > 0 ? peer.speed.bytesPerMs * FAST_BATCH_MS : 0;
  const bytes = Math.max(BATCH.bytes, Math.min(fastBytes, limitBytes * BATCH.maxShare));
  return Math.min(Math.ceil(bytes / blockBytes), MAX_BATCH_SLOTS);
}

/** Decides which peer is asked for which slots, and when another takes a request over. */
export class Scheduler {
  readonly #deps: SchedulerDeps;
  readonly #queue: BatchQueue;

  constructor(deps: SchedulerDeps) {
    this.#deps = deps;
    this.#queue = deps.pass.queue;
  }

  endLateRequests(): void {
    for (const batch of this.#queue.downloading)
      if (!batch.request.controller.signal.aborted) this.#endIfLate(batch);
  }

  /** Makes the requests that are due, as far ahead of the importer as the memory allows. */
  sendRequests(): void {
    const { pass, memory } = this.#deps;
    const { blockBytes, limitBytes } = memory;
    let freeBytes = limitBytes * PLANNED_SHARE - pass.importer.blockCount * blockBytes;
    // The first batch is exempt from the limits of this loop, since the import is waiting for it.
    for (let at = 0; at === 0 || (at < MAX_BATCHES && freeBytes > 0); at++) {
      const next = this.#queue.batches[at];
      if (next?.state === "queued" && (at === 0 || this.#queue.downloading.length < MAX_REQUESTS))
        this.#send(next);
      const batch = this.#queue.batches[at];
      if (!batch) return;
      const blocks = batch.state === "downloaded" ? batch.blocks.length : batch.to - batch.from;
      freeBytes -= blocks * blockBytes;
      if (batch.state === "downloading") freeBytes -= batch.request.bufferBytes;
    }
  }

  /** Gives a part of a queued batch to the best peer, if one can take it now. */
  #send(batch: QueuedBatch): void {
    const { pass, requests, memory, timer, rangeSlots } = this.#deps;
    const peers = pass.peersFor(batch).filter((peer) => !batch.pinnedTo || peer === batch.pinnedTo);
    const [peer] = this.#ready(peers, { prefersProven: batch === this.#queue.first });
    if (!peer) return;
    const part = batch.root
      ? batch
      : pass.partOf(peer, batch, rangeSlots ?? batchSlots(memory, peer));
    if (requests.send(batch, part, peer)) timer.wakeBy(timer.now() + MIN_LATE_MS);
  }

  /**
   * Those of the preferred peers that can take a request now, the least busy first. A peer is proven
   * if its score is positive, and may then have two requests open.
   */
  #ready(peers: readonly PeerState[], { prefersProven = false } = {}): PeerState[] {
    const { downloading } = this.#queue;
    const all = peers.map((peer) => ({
      peer,
      score: peer.score.value,
      load: downloading.filter((batch) => batch.peer === peer).length,
    }));
    const proven = prefersProven ? all.filter(({ score }) => score > 0) : [];
    const notAvoided = all.filter(({ score }) => score >= AVOIDED_SCORE);
    const preferred = [proven, notAvoided].find((group) => group.length > 0) ?? all;
    return preferred
      .filter(({ score, load }) => load < (score > 0 ? 2 : 1))
      .filter(({ peer }) => this.#deps.timer.hasPassed(peer.backoffUntilMs))
      .sort((a, b) => a.load - b.load || b.score - a.score)
      .map(({ peer }) => peer);
  }

  /** A late request ends if an idle peer can take it over, or a silent one if another peer waits for a pass. */
  #endIfLate(batch: DownloadingBatch): void {
    const { pass, timer } = this.#deps;
    const { peer } = batch;
    const { startedMs, lastDataMs, received } = batch.request;
    if (!timer.hasPassed(startedMs + MIN_LATE_MS)) return;
    const isLate = (sinceMs: number, usualMs: number): boolean =>
      timer.hasPassed(sinceMs + Math.max(MIN_LATE_MS, 2 * usualMs) * 2 ** peer.speed.lateCount);

    const others = pass.peersFor(batch).filter((other) => other !== peer);
    const { downloading } = this.#queue;
    const idle = this.#ready(others).filter(
      (other) => !downloading.some((it) => it.peer === other),
    );
    // A peer that has never answered does not replace one that is already sending.
    const replacement = idle.find(({ speed }) =>
      speed.answerMs
        ? isLate(startedMs, speed.answerMs)
        : isLate(lastDataMs, peer.speed.answerMs || MIN_LATE_MS),
    );
    const blocksOthers =
      batch === this.#queue.first &&
      isLate(lastDataMs, MIN_LATE_MS) &&
      pass.peers.toFollow.some((other) => other !== peer && !others.includes(other));
    if (!replacement && !blocksOthers) return;

    const message = `no whole answer came within ${Math.round(timer.now() - startedMs)} ms, so another peer was asked`;
    // It is a fault only if this peer sent nothing, and the other has shown that it can do better.
    const isReported = received.count === 0 && replacement?.hasSent === true;
    const isTakenOver = replacement !== undefined && !batch.pinnedTo;
    peer.speed.lateCount++;
    if (isTakenOver) this.#queue.endRequest(batch);
    const failure = { code: "TIMEOUT", message } as const;
    pass.peers.penalize(peer, isTakenOver ? "late" : "blocking", failure, isReported);
    // The pass may now have no peer left, or a batch to finish.
    timer.wake();
  }
}
