import { ignore } from "../../../shared/async/promises.js";

/** The time limit of each call of a batch. One timer serves them all, so a call costs it little. */
export class CallTimer {
  readonly #limitMs: number;
  readonly #onOverdue: () => void;
  #dueMs = 0;
  #isPaused = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(limitMs: number, onOverdue: () => void) {
    this.#limitMs = limitMs;
    this.#onOverdue = onOverdue;
    this.restart();
    this.#scheduleCheck(limitMs);
  }

  restart(limitMs = this.#limitMs): void {
    this.#dueMs = performance.now() + limitMs;
  }

  pauseFor(wait: Promise<unknown>): void {
    const pausedMs = performance.now();
    this.#isPaused = true;
    void wait.catch(ignore).then(() => {
      this.#isPaused = false;
      this.#dueMs += performance.now() - pausedMs;
    });
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** The check runs after pending input is read, or a busy thread would report a false time-out. */
  #scheduleCheck(delayMs: number): void {
    this.#timer = setTimeout(() => setImmediate(() => this.#check()), delayMs);
  }

  #check(): void {
    if (!this.#timer) return;
    const leftMs = this.#isPaused ? this.#limitMs : this.#dueMs - performance.now();
    if (leftMs > 0) this.#scheduleCheck(Math.min(leftMs, this.#limitMs));
    else this.#onOverdue();
  }
}
