import type { Session } from "./session.js";
import type { Span, SpanQueue } from "./span-queue.js";
import type { Request, Standing } from "./standing.js";
import type { SlotRange } from "./terms.js";

const REQUESTS_PER_PEER = 2;
const MAX_REQUESTS = 64;
/** Bounds the queue where blocks are tiny or slots empty. */
const MAX_SPANS = 4096;
/** Requests are planned to fill this much of the memory, as blocks may be larger than expected. */
const PLANNED_SHARE = 3 / 4;
/** Kept for the blocks that the importer needs next, so that later ones cannot shut them out. */
const FRONT_SHARE = 1 / 8;
/** A request is late after this many of an idle peer's answers, and never sooner than the minimum. */
const LATE_ANSWERS = 2;
const MIN_LATE_MS = 500;

/** What a pass wants fetched, and from whom it may come. */
export interface Plan {
  /** The slots that follow those in the queue. */
  rest(): SlotRange | undefined;
  mayAsk(peer: Standing, range: SlotRange): boolean;
  /** As much of `range` as one request to `peer` should cover: its start or its end. */
  batchOf(peer: Standing, range: SlotRange): SlotRange;
  /** `batch` has moved from the rest to the queue. */
  took(batch: SlotRange): void;
}

/** Decides which peer is asked for which slots, and how far ahead of the importer. */
export class Scheduler {
  readonly #session: Session;
  readonly #queue: SpanQueue;
  readonly #plan: Plan;

  constructor(session: Session, queue: SpanQueue, plan: Plan) {
    this.#session = session;
    this.#queue = queue;
    this.#plan = plan;
  }

  schedule(): void {
    this.#askInOrder();
    if (this.#queue.next?.request) this.#moveLateRequests();
  }

  /** Whether there is memory for one more buffer of the span at `index`. */
  hasRoom(index: number, bytes: number): boolean {
    const { aheadBytes } = this.#session.settings;
    let heldBytes = this.#queue.heldBytes + bytes;
    for (const { reservedBytes } of this.#session.requests) heldBytes += reservedBytes;
    if (heldBytes <= aheadBytes * (1 - FRONT_SHARE)) return true;
    // With nothing at the importer, no memory would ever come free.
    return index === this.#queue.fed && (index === 0 || heldBytes <= aheadBytes);
  }

  #askInOrder(): void {
    const { settings, blockBytes } = this.#session;
    const { spans } = this.#queue;
    let plannedBytes = 0;
    for (let at = 0; plannedBytes < settings.aheadBytes * PLANNED_SHARE && at < MAX_SPANS; at++) {
      if (at === spans.length && !this.#extend()) return;
      const open = spans[at];
      if (open && this.#queue.isOpen(open)) this.#ask(at, open);
      const { source, block, request, from, to } = spans[at] as Span;
      const expectedBytes = (to - from) * blockBytes + (request?.bufferBytes ?? 0);
      plannedBytes += source ? (block?.sizeBytes ?? 0) : expectedBytes;
    }
  }

  #extend(): boolean {
    const rest = this.#plan.rest();
    const peer = rest && this.#choose(this.#queue.spans.length, rest);
    if (!peer) return false;
    const batch = this.#plan.batchOf(peer, rest);
    this.#plan.took(batch);
    this.#queue.spans.push({ ...batch, request: this.#session.open(peer, batch) });
    return true;
  }

  #ask(index: number, span: Span, peer = this.#choose(index, span)): void {
    if (!peer) return;
    const batch = this.#plan.batchOf(peer, span);
    const asked = { ...span, ...batch, request: this.#session.open(peer, batch) };
    const left = batch.to < span.to ? { from: batch.to } : { to: batch.from };
    const rest = { ...span, ...left, request: undefined };
    this.#queue.spans.splice(index, 1, ...(rest.from < rest.to ? [asked, rest] : [asked]));
  }

  #choose(index: number, span: Span): Standing | undefined {
    const session = this.#session;
    const isNext = index === this.#queue.fed;
    if (!isNext && session.requests.size >= MAX_REQUESTS) return undefined;
    const peer = this.#bestFor(span, isNext);
    if (!peer) return undefined;
    const bufferBytes = session.bufferBytesFor(this.#plan.batchOf(peer, span));
    return this.hasRoom(index, Math.max(bufferBytes, 2 * session.blockBytes)) ? peer : undefined;
  }

  #bestFor(span: Span, isNext: boolean): Standing | undefined {
    const able = this.#able(span);
    if (span.prefers && able.includes(span.prefers)) return this.#idle([span.prefers])[0];
    if (isNext) return this.#idle(this.#trusted(able))[0];
    return this.#idle(this.#quick(able)).find(
      (peer) => peer.isProven || able.length === 1 || !this.#isOnTrial(peer),
    );
  }

  /** Leaves out the slow, unless only they are working. */
  #quick(peers: Standing[]): Standing[] {
    const quick = peers.filter((peer) => !this.#isSlow(peer));
    return quick.some(({ strikes }) => strikes === 0) ? quick : peers;
  }

  /** What the importer waits for is not risked on a peer without a good record, if any has one. */
  #trusted(peers: Standing[]): Standing[] {
    const quick = this.#quick(peers);
    const trusted = quick.filter(
      ({ answerMs, strikes }) => answerMs !== undefined && strikes === 0,
    );
    return trusted.length > 0 ? trusted : quick;
  }

  /** Until a peer has proved itself it has one request at a time, and none after an empty answer. */
  #isOnTrial(peer: Standing): boolean {
    const last = this.#queue.spans.findLast(({ source }) => source === peer);
    return peer.requests.size > 0 || (last !== undefined && !last.block);
  }

  /** An idle peer takes over what is left of a request that keeps the importer waiting. */
  #moveLateRequests(): void {
    const { nowMs } = this.#session;
    for (const [at, span] of this.#queue.spans.entries()) {
      const { request, moves = 0 } = span;
      if (!request || this.#queue.isOpen(span) || nowMs - request.startedMs < MIN_LATE_MS) continue;
      const others = this.#able(span).filter((peer) => peer !== request.peer);
      const heir = this.#idle(this.#trusted(others)).find((peer) =>
        this.#outruns(peer, request, moves),
      );
      if (!heir) continue;
      this.#session.close(request);
      const isSilent = request.nextSlot === request.from;
      if (!request.peer.hasSent || heir.answerMs !== undefined) request.peer.markSlow(nowMs);
      if (isSilent && heir.answerMs !== undefined) {
        const waitedMs = Math.round(nowMs - request.startedMs);
        const message = `no block came within ${waitedMs} ms, so another peer was asked`;
        this.#session.report(request.peer, { code: "TIMEOUT", message });
      }
      this.#ask(at, { ...span, moves: moves + 1, prefers: undefined }, heir);
    }
  }

  /** Each move doubles the patience, so that a span comes to rest among peers that are all slow. */
  #outruns(peer: Standing, request: Request, moves: number): boolean {
    if (peer.strikes > 0 || peer.requests.size > 0) return false;
    const isSlow = this.#isSlow(peer);
    const usualMs = (isSlow ? undefined : peer.answerMs) ?? request.peer.answerMs ?? MIN_LATE_MS;
    const lateMs = Math.max(MIN_LATE_MS, LATE_ANSWERS * usualMs);
    const sinceMs = isSlow ? request.heardMs : request.startedMs;
    return this.#session.nowMs - sinceMs > lateMs * 2 ** moves;
  }

  #able(range: SlotRange): Standing[] {
    return [...this.#session.peers].filter((peer) => this.#plan.mayAsk(peer, range));
  }

  /** Those that can take a request now, the best first. */
  #idle(peers: Standing[]): Standing[] {
    const { nowMs } = this.#session;
    return peers
      .filter((peer) => peer.requests.size < REQUESTS_PER_PEER && peer.restsUntilMs <= nowMs)
      .sort(
        (a, b) =>
          Number(this.#isSlow(a)) - Number(this.#isSlow(b)) ||
          a.requests.size - b.requests.size ||
          a.strikes - b.strikes ||
          (a.answerMs ?? 0) - (b.answerMs ?? 0),
      );
  }

  #isSlow(peer: Standing): boolean {
    return this.#session.nowMs < peer.slowUntilMs;
  }
}
