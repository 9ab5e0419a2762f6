import type { ChainClock } from "../../../shared/clock.js";

/** A sync that has not moved the head for this long no longer shows that newer blocks exist. */
const MAX_IDLE_SLOTS = 8;

/** Tells a node that is catching up from one whose whole network has stalled. */
export class SyncActivity {
  readonly #clock: ChainClock;
  /** By running sync, the clock's slot when it last moved the head. */
  readonly #movedAtSlot = new Map<object, number>();

  constructor(clock: ChainClock) {
    this.#clock = clock;
  }

  /** Whether a sync has moved the head lately. A peer's Status alone does not count. */
  get isCatchingUp(): boolean {
    const slot = this.#clock.slot();
    return [...this.#movedAtSlot.values()].some((moved) => slot - moved <= MAX_IDLE_SLOTS);
  }

  movedHead(sync: object): void {
    this.#movedAtSlot.set(sync, this.#clock.slot());
  }

  ended(sync: object): void {
    this.#movedAtSlot.delete(sync);
  }
}
