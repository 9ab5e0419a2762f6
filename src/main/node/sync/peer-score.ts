import type { PeerFault } from "./types.js";

const HIGHEST = 10;
const LOWEST = -100;
/** Faults that an honest peer can have do not lower the score past this, so they never ban it. */
const LOWEST_IF_HONEST = -40;
const BANNED_BELOW = -50;
const HALF_LIFE_MS = 120_000;

/** How well a peer has served. Good answers raise it, faults lower it, and it halves every two minutes. */
export class PeerScore {
  /** What last lowered it. */
  lastFault: Pick<PeerFault, "code" | "message"> | undefined;
  #value = 0;
  #changedMs = 0;

  /** From -100 to 10. A new peer has 0. */
  get value(): number {
    return this.#value / 2 ** ((performance.now() - this.#changedMs) / HALF_LIFE_MS);
  }

  /** Below -50, a peer is asked for nothing. */
  get isBanned(): boolean {
    return this.value < BANNED_BELOW;
  }

  /** Halves a negative score, and then adds `points`. It lifts no ban. */
  reward(points: number): void {
    const { value, isBanned } = this;
    if (!isBanned) this.#set(Math.min(Math.max(value, value / 2) + points, HIGHEST));
  }

  /** Takes `points` off, down to `floor`: by default -40, which is no ban. */
  penalize(points: number, fault: PeerScore["lastFault"], floor = LOWEST_IF_HONEST): void {
    const { value } = this;
    this.lastFault = fault && { code: fault.code, message: fault.message };
    this.#set(Math.max(value - points, Math.min(floor, value), LOWEST));
  }

  /** Sets the score to -100, which bans the peer for two minutes. */
  ban(fault: PeerScore["lastFault"]): void {
    this.penalize(HIGHEST - LOWEST, fault, LOWEST);
  }

  #set(value: number): void {
    this.#value = value;
    this.#changedMs = performance.now();
  }
}
