import { type Plan, Scheduler } from "./scheduler.js";
import type { Activity, Session } from "./session.js";
import { type Answered, SpanQueue } from "./span-queue.js";
import type { Request, Standing } from "./standing.js";
import type { Download, Failure, SlotRange } from "./terms.js";

/** A benched peer returns with the first block committed after this: it may be of use further on. */
const BENCH_MS = 30_000;

/** One run over a stretch of slots: batches download side by side, and import in order. */
export abstract class Pass implements Activity, Plan {
  readonly queue: SpanQueue;
  /** Whether it has imported a block that was not stored before. */
  hasImported = false;
  protected readonly session: Session;
  readonly #scheduler: Scheduler;
  readonly #benchedUntilMs = new Map<Standing, number>();

  constructor(session: Session) {
    this.session = session;
    this.queue = new SpanQueue(session);
    this.#scheduler = new Scheduler(session, this.queue, this);
  }

  abstract rest(): SlotRange | undefined;
  abstract batchOf(peer: Standing, range: SlotRange): SlotRange;
  abstract took(batch: SlotRange): void;
  abstract refused(request: Request, failure: Failure): void;
  /** The first block in the queue does not connect to any that is stored. */
  abstract orphaned(span: Answered, failure: Failure): void;
  /** Whether the peer should have the first slots that `batchOf` would take from `range`. */
  protected abstract offers(peer: Standing, range: SlotRange): boolean;
  /** The span's block, if it has one, is committed. */
  protected abstract settled(span: Answered): void;

  advance(): boolean {
    this.queue.feed();
    this.commit(0);
    if (this.queue.fed === 0 && !this.hasHope()) return false;
    this.#scheduler.schedule();
    return true;
  }

  mayAsk(peer: Standing, range: SlotRange): boolean {
    return !peer.isOut && !this.isBenched(peer) && this.offers(peer, range);
  }

  hasRoom(request: Request, bytes: number): boolean {
    return this.#scheduler.hasRoom(this.queue.indexOf(request), bytes);
  }

  received(request: Request, block: Download): void {
    this.queue.answer(request, block);
    this.queue.feed();
  }

  /** After any block the answer may have ended early, so only an empty one settles the rest. */
  answered(request: Request): void {
    if (request.nextSlot === request.from) this.queue.answer(request);
  }

  commit(blocks: number): void {
    for (const [peer, untilMs] of blocks > 0 ? this.#benchedUntilMs : []) {
      if (untilMs <= this.session.nowMs) this.#benchedUntilMs.delete(peer);
    }
    for (const span of this.queue.settle(blocks)) {
      if (span.block) span.source.isProven = true;
      this.settled(span);
    }
  }

  /** Does without the peer and what it has sent, for a while and with no blame. */
  bench(peer: Standing): void {
    this.#benchedUntilMs.set(peer, this.session.nowMs + BENCH_MS);
    for (const request of peer.requests) this.session.close(request);
    this.queue.reopen(peer);
  }

  end(): void {
    this.queue.clear();
  }

  protected isBenched(peer: Standing): boolean {
    return this.#benchedUntilMs.has(peer);
  }

  /** The peers that may yet bring what the importer needs next. */
  protected hopefuls(): Standing[] {
    const needed = this.queue.next ?? this.rest();
    if (!needed) return [];
    const { session } = this;
    return [...session.peers].filter((peer) => session.waitsFor(peer) && this.mayAsk(peer, needed));
  }

  protected hasHope(): boolean {
    return this.queue.next?.source !== undefined || this.hopefuls().length > 0;
  }
}
