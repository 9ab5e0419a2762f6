import type { Failure } from "./types.js";

const FIRST_STEP_SLOTS = 8;
/** After this many empty slots above the anchor, an unconnected block means that the peer has pruned. */
const LEFT_OUT_SLOTS = 8;

/** Finds where a peer's chain joins ours by doubling steps back, and by halving after a refusal. */
export class AncestorSearch {
  /** The peer does not serve the slots below this. */
  lowestServed = 0;
  #refusal: Failure | undefined;
  /** The lowest start that did not connect, and the first block that came from there. */
  #missed: { start: number; blockSlot: number; stepSlots: number } | undefined;

  /** Where to start next, from `floor` up to `end`; or nowhere, if all has been tried. */
  nextStart(floor: number, first: number, end: number): number | undefined {
    const low = Math.max(floor, this.lowestServed);
    const high = Math.min(end, this.#missed?.start ?? end);
    if (low >= high) return undefined;
    const start = this.#missed ? high - this.#missed.stepSlots : Math.min(first, end - 1);
    if (start >= low) return start;
    return low === floor ? low : Math.floor((low + high - 1) / 2);
  }

  missed(start: number, blockSlot: number): void {
    const stepSlots = 2 * (this.#missed?.stepSlots ?? FIRST_STEP_SLOTS / 2);
    this.#missed = { start, blockSlot, stepSlots };
  }

  refused(slot: number, failure: Failure): void {
    this.lowestServed = Math.max(this.lowestServed, slot + 1);
    this.#refusal = failure;
  }

  /** New blocks are stored, so what did not connect before may do so now. */
  startOver(): void {
    this.#missed = undefined;
  }

  /** Why nothing was found. */
  failure(floor: number): Failure {
    const slot = this.#missed?.blockSlot ?? floor;
    if (this.#refusal && this.lowestServed > floor) return this.#refusal;
    return slot > floor + LEFT_OUT_SLOTS
      ? { code: "RESOURCE_UNAVAILABLE", message: `the peer leaves out all below slot ${slot}` }
      : { code: "UNKNOWN_PARENT_BLOCK", message: "the peer's chain does not lead to ours", slot };
  }
}
