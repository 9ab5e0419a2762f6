import { MIB } from "../../../shared/constants.js";
import { Batch } from "./batches.js";
import type { Pass } from "./pass.js";
import { PENALTY, type Peer } from "./peer.js";
import type { Session } from "./session.js";
import type { SlotRange } from "./types.js";

const MAX_REQUESTS = 64;
/** Bounds the queue where blocks are tiny or slots empty. */
const MAX_BATCHES = 1024;
/** Larger batches save round trips; smaller ones spread over more peers and lose less to a slow one. */
const BATCH_BYTES = 3 * MIB;
/** A request costs both ends as much CPU as many blocks do, so a fast peer gets this long's worth. */
const BATCH_MS = 250;
const BATCH_SLOTS = { first: 32, max: 256 };
const BUFFER_BYTES = { min: MIB / 16, max: 2 * MIB };
/** Of `aheadBytes`: for one batch; for all that is planned; for all but the batch that is needed next. */
const SHARE = { batch: 3 / 32, planned: 3 / 4, ahead: 7 / 8 };
/** A request is late after twice as long as an idle peer takes, and never sooner than this. */
const MIN_LATE_MS = 500;
/** For this long after a fault, a peer below 0 is asked only for what no other can give. */
const AVOIDED_MS = 10_000;

interface Speed {
  answerMs?: number;
  bytesPerMs: number;
  /** Its late answers. Each doubles how long it is avoided, and how long it is waited for. */
  lateCount: number;
}

/** Decides which peer is asked for which slots, and how far ahead of the importer. */
export class Scheduler {
  /** A moving average of the blocks that arrive. */
  blockBytes = BATCH_BYTES / BATCH_SLOTS.first;
  readonly #session: Session;
  readonly #speeds = new WeakMap<Peer, Speed>();

  constructor(session: Session) {
    this.#session = session;
  }

  /** `due` are the peers that want a pass of their own if this one does not serve them. */
  schedule(pass: Pass, due: readonly Peer[]): void {
    for (const batch of pass.batches.downloading()) this.#endIfLate(pass, batch, due);
    const { aheadBytes } = this.#session.settings;
    const open = pass.batches.downloading();
    let plannedBytes = pass.importing.length * this.blockBytes;
    for (let at = 0; at === 0 || plannedBytes < aheadBytes * SHARE.planned; at++) {
      let batch = pass.batches.list[at];
      if (!batch || (at > 0 && (at >= MAX_BATCHES || open.length >= MAX_REQUESTS))) return;
      if (batch.state === "queued") batch = this.#start(pass, batch, open);
      const blocks = batch.state === "downloaded" ? batch.blocks.length : batch.to - batch.from;
      plannedBytes += blocks * this.blockBytes;
      if (batch.state === "downloading") plannedBytes += batch.bufferBytes;
    }
  }

  /** Whether there is memory for one more buffer of this batch. */
  hasRoom(pass: Pass, batch: Batch, bytes: number): boolean {
    const { aheadBytes } = this.#session.settings;
    const heldBytes = this.#session.driver.heldBytes() + bytes;
    if (batch !== pass.batches.list[0])
      return heldBytes + pass.reservedBytes <= aheadBytes * SHARE.ahead;
    // With nothing at the importer, no memory would ever come free.
    return heldBytes <= aheadBytes || pass.importing.length === 0;
  }

  timeAnswer(peer: Peer, { startedMs, received }: Batch): void {
    const speed = this.#speedOf(peer);
    const elapsedMs = Math.max(this.#session.nowMs - startedMs, 1);
    if (received.count === 0) return;
    speed.bytesPerMs = received.bytes / elapsedMs;
    speed.answerMs = (elapsedMs + (speed.answerMs ?? elapsedMs)) / 2;
  }

  batchSlots(peer: Peer): number {
    const { aheadBytes, rangeSlots } = this.#session.settings;
    const fastBytes = Math.min(this.#speedOf(peer).bytesPerMs * BATCH_MS, aheadBytes * SHARE.batch);
    const bytes = peer.score.value > 0 ? Math.max(BATCH_BYTES, fastBytes) : BATCH_BYTES;
    return rangeSlots ?? Math.min(Math.ceil(bytes / this.blockBytes), BATCH_SLOTS.max);
  }

  /** Returns the batch that now has the place of `queued`. */
  #start(pass: Pass, queued: Batch, open: Batch[]): Batch {
    const { nowMs, driver } = this.#session;
    const isNext = queued === pass.batches.list[0];
    const [peer] = this.#available(pass.peersFor(queued), open, isNext);
    if (!peer) return queued;
    const part = queued.root ? queued : pass.partOf(peer, queued, this.batchSlots(peer));
    const bufferBytes = this.#bufferBytesFor(part);
    if (!this.hasRoom(pass, queued, Math.max(bufferBytes, 2 * this.blockBytes))) return queued;
    const batch = pass.batches.split(queued, part);
    Object.assign(batch, { state: "downloading", peer, bufferBytes, startedMs: nowMs });
    batch.received.atMs = nowMs;
    batch.cancel = driver.request(peer, batch);
    open.push(batch);
    return batch;
  }

  /** About a third of the answer, so that little of its last buffer stays empty. A power of two. */
  #bufferBytesFor({ from, to }: SlotRange): number {
    const { aheadBytes } = this.#session.settings;
    const wanted = Math.min(((to - from) * this.blockBytes) / 3, aheadBytes / 16, BUFFER_BYTES.max);
    return 2 ** Math.round(Math.log2(Math.max(wanted, BUFFER_BYTES.min)));
  }

  /**
   * Those that can take a request now, the best first. A peer has one request at a time until its
   * score is above 0, and then two. What the importer needs next goes to such a peer, if there is one.
   */
  #available(peers: readonly Peer[], open: readonly Batch[], isNext: boolean): Peer[] {
    const { nowMs } = this.#session;
    const rated = peers.map((peer) => {
      const score = peer.score.value;
      const avoidedUntilMs = peer.restsUntilMs + AVOIDED_MS * 2 ** this.#speedOf(peer).lateCount;
      const rank = score < 0 && nowMs < avoidedUntilMs ? 0 : isNext && score > 0 ? 2 : 1;
      return { peer, score, rank, load: open.filter((batch) => batch.peer === peer).length };
    });
    const best = Math.max(...rated.map(({ rank }) => rank));
    return rated
      .filter(({ rank, peer }) => rank === best && peer.restsUntilMs <= nowMs)
      .filter(({ score, load }) => load < (score > 0 ? 2 : 1))
      .sort((a, b) => a.load - b.load || b.score - a.score)
      .map(({ peer }) => peer);
  }

  /** A late request ends if an idle peer can take it over, or a silent one if a peer waits for its own pass. */
  #endIfLate(pass: Pass, batch: Batch, due: readonly Peer[]): void {
    const { nowMs } = this.#session;
    const { peer, startedMs, received } = batch;
    if (!peer || batch.state !== "downloading" || nowMs - startedMs < MIN_LATE_MS) return;
    const speed = this.#speedOf(peer);
    const isLate = (sinceMs: number, usualMs = speed.answerMs ?? MIN_LATE_MS): boolean =>
      nowMs - sinceMs > Math.max(MIN_LATE_MS, 2 * usualMs) * 2 ** speed.lateCount;
    const open = pass.batches.downloading();
    const others = pass.peersFor(new Batch(batch)).filter((other) => other !== peer);
    const heir = this.#available(others, open, false).find((other) => {
      const { answerMs } = this.#speedOf(other);
      const isIdle = !open.some((busy) => busy.peer === other);
      // One that has yet to answer is no better than one that is sending.
      return isIdle && isLate(answerMs === undefined ? received.atMs : startedMs, answerMs);
    });
    const holdsUpOthers =
      batch === pass.batches.list[0] &&
      isLate(received.atMs, MIN_LATE_MS) &&
      due.some((other) => other !== peer && !others.includes(other));
    if (!heir && !holdsUpOthers) return;
    const message = `no whole answer came within ${Math.round(nowMs - startedMs)} ms, so another peer was asked`;
    speed.lateCount++;
    peer.penalize(PENALTY.late, { code: "TIMEOUT", message }, nowMs);
    if (heir && received.count === 0 && heir.hasSent)
      this.#session.report(peer, { code: "TIMEOUT", message });
    if (heir && !batch.isPinned) pass.batches.endDownload(batch);
    else pass.exclude(peer);
  }

  #speedOf(peer: Peer): Speed {
    const speed = this.#speeds.get(peer) ?? { bytesPerMs: 0, lateCount: 0 };
    this.#speeds.set(peer, speed);
    return speed;
  }
}
