import { setImmediate } from "node:timers/promises";
import { deferred } from "../../../shared/async/promises.js";

/** A stall of this thread shows only as a timer that fires late, so one is always set. It wakes nothing. */
const STALL_CHECK_MS = 100;
/** A longer gap between two readings of the time is a stall. */
const MAX_GAP_MS = 2 * STALL_CHECK_MS;

/** A sync sleeps until an event wakes it, or until the first deadline that its last step asked about. */
export class SyncTimer {
  #stalledMs = 0;
  #readAtMs = performance.now();
  #deadlineMs = Number.POSITIVE_INFINITY;
  #woken = deferred();

  /** The time, without the stalls of our own thread, which are no peer's fault. */
  now(): number {
    const realMs = performance.now();
    this.#stalledMs += Math.max(0, realMs - this.#readAtMs - MAX_GAP_MS);
    this.#readAtMs = realMs;
    return realMs - this.#stalledMs;
  }

  /** How long this thread has stalled since the sync began. */
  stalledMs(): number {
    this.now();
    return this.#stalledMs;
  }

  /** If the deadline is still to come, the next `sleep` ends by then. */
  hasPassed(deadlineMs: number): boolean {
    if (this.now() >= deadlineMs) return true;
    this.wakeBy(deadlineMs);
    return false;
  }

  /** The next `sleep` ends by then. */
  wakeBy(deadlineMs: number): void {
    this.#deadlineMs = Math.min(this.#deadlineMs, deadlineMs);
  }

  /** Ends the current `sleep`, or else the next. */
  readonly wake = (): void => this.#woken.resolve();

  async sleep(): Promise<void> {
    let timeout: NodeJS.Timeout | undefined;
    const check = (): void => {
      const leftMs = Math.ceil(this.#deadlineMs - this.now());
      if (leftMs <= 0) this.wake();
      else timeout = setTimeout(check, Math.min(leftMs, STALL_CHECK_MS));
    };
    check();
    await this.#woken.promise;
    clearTimeout(timeout);
    // Events that come together are answered by one step.
    await setImmediate();
    this.#woken = deferred();
    this.#deadlineMs = Number.POSITIVE_INFINITY;
  }
}
