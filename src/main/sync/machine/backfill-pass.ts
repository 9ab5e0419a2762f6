import { Pass } from "./pass.js";
import type { Session } from "./session.js";
import type { Answered } from "./span-queue.js";
import type { Request, Standing } from "./standing.js";
import type { Failure, SlotRange } from "./terms.js";

/**
 * Fetches the blocks below the anchor, the newest batch first so that each lowers `servedFromSlot`.
 * The anchor's history says which slots have blocks, so one left out is seen at once.
 */
export class BackfillPass extends Pass {
  readonly #floor: number;
  readonly #top: number;
  #restTo: number;
  /** By peer: the slot above the highest that it refused or left out. */
  readonly #heldFrom = new Map<Standing, number>();

  constructor(session: Session, { from, to }: SlotRange) {
    super(session);
    this.#floor = from;
    this.#top = this.#restTo = to;
  }

  get hasLowered(): boolean {
    return (this.session.chain.backfillRange()?.to ?? 0) < this.#top;
  }

  rest(): SlotRange | undefined {
    const { chain } = this.session;
    while (this.#restTo > this.#floor && !chain.lacksProofAt(this.#restTo - 1)) this.#restTo--;
    return this.#restTo > this.#floor ? { from: this.#floor, to: this.#restTo } : undefined;
  }

  /** A range that starts below a peer's window is refused whole, so the window is found by halving. */
  batchOf(peer: Standing, range: SlotRange): SlotRange {
    const { to } = range;
    const from = Math.max(range.from, to - this.session.batchSlots(peer));
    const heldFrom = this.#heldFrom.get(peer) ?? 0;
    return { from: from >= heldFrom ? from : Math.floor((heldFrom + to) / 2), to };
  }

  took({ from }: SlotRange): void {
    this.#restTo = from;
  }

  refused({ peer, nextSlot }: Request, failure: Failure): void {
    this.session.report(peer, failure);
    this.#noteNotHeld(peer, nextSlot);
  }

  /** The block is not in the anchor's history: the peer may be on a branch that left ours below. */
  orphaned({ source }: Answered, failure: Failure): void {
    this.session.report(source, failure);
    this.bench(source);
  }

  protected offers(peer: Standing, { to }: SlotRange): boolean {
    return to > (this.#heldFrom.get(peer) ?? 0);
  }

  protected settled({ source, block, from, to }: Answered): void {
    let slot = to - 1;
    while (slot >= from && !this.session.chain.lacksProofAt(slot)) slot--;
    if (slot < from) return;
    this.#noteNotHeld(source, slot);
    if (slot <= source.status.head.slot) {
      const what = slot === block?.slot ? `the proof of slot ${slot}` : `slot ${slot}`;
      this.session.report(source, {
        code: "NOT_FOUND",
        message: `the peer left out ${what}`,
        slot,
      });
    }
    const { spans, fed } = this.queue;
    const lower = spans.findIndex((span, at) => at >= fed && span.to <= from);
    spans.splice(lower < 0 ? spans.length : lower, 0, { from, to: slot + 1 });
  }

  #noteNotHeld(peer: Standing, slot: number): void {
    this.#heldFrom.set(peer, Math.max(slot + 1, this.#heldFrom.get(peer) ?? 0));
  }
}
