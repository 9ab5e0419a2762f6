import { MAX_REQUEST_BLOCKS } from "../../../shared/constants.js";
import type { Activity, Session } from "./session.js";
import type { Request, Standing } from "./standing.js";
import type { Download, Failure } from "./terms.js";

/** The first step back, and how near the fork is near enough: the rest is downloaded again. */
const STRIDE_SLOTS = 8;
/** So many empty slots above our anchor, before a block that does not connect, are no accident. */
const LEFT_OUT_SLOTS = 8;

export const HEAD_NOT_SENT: Failure = {
  code: "NOT_FOUND",
  message: "the peer did not send the head that it announced",
};

/**
 * Finds where a peer's chain leaves the blocks that are stored, anywhere above the anchor. A probe
 * asks for the peer's first block from some slot on, and looks only at whether its parent is stored.
 * Probes step back ever further from our head, and then halve what is left.
 */
export class AncestorSearch implements Activity {
  readonly peer: Standing;
  /** The slot of the highest block seen whose parent is stored. */
  foundSlot: number | undefined;
  readonly #session: Session;
  /** What is left to search: the peer refuses or connects below `#low`, and nothing from `#high` on connects. */
  #low: number;
  #high: number;
  #stride = STRIDE_SLOTS;
  /** The slot that this probe started at, and that it has come to over empty ranges. */
  #probe: { readonly start: number; at: number } | undefined;
  #orphanSlot: number | undefined;
  #refusal: Failure | undefined;

  constructor(session: Session, peer: Standing) {
    this.#session = session;
    this.peer = peer;
    this.#low = session.chain.anchorSlot() + 1;
    this.#high = session.endOf(peer);
    this.#probeAt(Math.min(session.chain.headSlot() + 1, this.#high - 1));
  }

  /** Why nothing was found. */
  get failure(): Failure {
    const slot = this.#orphanSlot;
    if (this.#refusal) return this.#refusal;
    if (slot === undefined) return HEAD_NOT_SENT;
    return slot > this.#low + LEFT_OUT_SLOTS
      ? { code: "RESOURCE_UNAVAILABLE", message: `the peer leaves out all below slot ${slot}` }
      : { code: "UNKNOWN_PARENT_BLOCK", message: "the peer's chain does not lead to ours", slot };
  }

  advance(): boolean {
    const [session, probe, peer] = [this.#session, this.#probe, this.peer];
    if (!probe || !session.pursues(peer)) return false;
    if (!peer.isFreeAt(session.nowMs)) return true;
    const widest = session.settings.rangeSlots ?? MAX_REQUEST_BLOCKS;
    const slots = Math.min(STRIDE_SLOTS + 3 * (probe.at - probe.start), widest);
    session.open(peer, { from: probe.at, to: Math.min(probe.at + slots, this.#high) });
    return true;
  }

  received(request: Request, block: Download): void {
    this.#session.close(request);
    this.#session.commands.push({ kind: "release", block });
    if (!this.#session.chain.holds(block.parentRoot)) {
      this.#orphanSlot = block.slot;
      this.#stepBack();
      return;
    }
    this.foundSlot = block.slot;
    this.#low = block.slot + 1;
    const hasSteppedBack = this.#stride > STRIDE_SLOTS;
    if (hasSteppedBack && this.#high - this.#low > STRIDE_SLOTS) this.#halve();
    else this.#probe = undefined;
  }

  answered({ to }: Request): void {
    if (this.#probe && to < this.#high) this.#probe.at = to;
    else this.#stepBack();
  }

  refused({ from }: Request, failure: Failure): void {
    this.#refusal = failure;
    this.#low = from + 1;
    this.#halve();
  }

  #stepBack(): void {
    this.#high = this.#probe?.start ?? this.#low;
    if (this.#refusal || this.foundSlot !== undefined) this.#halve();
    else this.#probeAt(Math.max(this.#low, this.#high - this.#stride));
    this.#stride *= 2;
  }

  #halve(): void {
    this.#probeAt(Math.floor((this.#low + this.#high - 1) / 2));
  }

  #probeAt(slot: number): void {
    this.#probe = this.#low <= slot && slot < this.#high ? { start: slot, at: slot } : undefined;
  }
}
