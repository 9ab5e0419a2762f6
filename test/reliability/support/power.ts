import { setImmediate } from "node:timers/promises";
import type { Random } from "../../../src/main/testing/generate/random.js";
import { VerityError } from "../../../src/shared/errors.js";

export const STEPS = [
  "write batch",
  "sync log",
  "open segment",
  "write segment",
  "sync segment",
  "sync names",
  "remove segment",
] as const;

export type Step = (typeof STEPS)[number];

/** The life of one process on a simulated disk, which ends in a chosen step. */
export class Power {
  readonly steps: Step[] = [];
  onStep: (() => void) | undefined;
  readonly #random: Random;
  readonly #lastStep: number;

  constructor(random: Random, lastStep = Number.POSITIVE_INFINITY) {
    this.#random = random;
    this.#lastStep = lastStep;
  }

  get isCut(): boolean {
    return this.steps.length >= this.#lastStep;
  }

  /** Calls that overlap in time end in any order. */
  async delay(): Promise<void> {
    for (let turns = this.#random.integer(1, 3); turns > 0; turns--) await setImmediate();
  }

  /** The last step fails, whether or not it has had its effect. */
  async step(step: Step, effect: () => unknown): Promise<void> {
    this.onStep?.();
    await this.delay();
    this.#requirePower();
    this.steps.push(step);
    if (!this.isCut || this.#random.fraction() < 0.5) await effect();
    this.#requirePower();
  }

  #requirePower(): void {
    if (this.isCut) throw new VerityError("IO_ERROR", "the power is cut");
  }
}
