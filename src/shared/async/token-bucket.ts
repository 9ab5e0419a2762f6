export interface Rate {
  readonly burst: number;
  readonly perSecond: number;
}

/** A token bucket whose balance may go below zero. */
export class TokenBucket {
  readonly #rate: Rate;
  readonly #nowMs: () => number;
  #left: number;
  #countedAtMs: number;

  constructor(rate: Rate, nowMs = (): number => performance.now()) {
    this.#rate = rate;
    this.#nowMs = nowMs;
    this.#left = rate.burst;
    this.#countedAtMs = nowMs();
  }

  /** Returns how long the debt takes to pay off, in milliseconds: 0 if there is no debt. */
  spend(amount: number): number {
    const { burst, perSecond } = this.#rate;
    const nowMs = this.#nowMs();
    const earned = ((nowMs - this.#countedAtMs) * perSecond) / 1000;
    this.#left = Math.min(burst, this.#left + earned) - amount;
    this.#countedAtMs = nowMs;
    return Math.max(0, (-this.#left * 1000) / perSecond);
  }

  /** Spends the amount only if that leaves no debt, and returns whether it did. */
  take(amount: number): boolean {
    if (this.spend(amount) === 0) return true;
    this.#left += amount;
    return false;
  }
}
