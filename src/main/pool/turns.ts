import { abortError, type Deferred, deferred } from "../../shared/async.js";

/** In the order in which they are served. `background` is ranges, reads and maintenance. */
const PRIORITIES = ["block", "aggregate", "vote", "background"] as const;
export type Priority = (typeof PRIORITIES)[number];

/** A line that was passed over this often goes next, so that none starves. */
const MAX_PASSES = 16;

interface Waiter {
  readonly turn: Deferred<void>;
  readonly signal: AbortSignal | undefined;
}

class Line {
  readonly waiters = new Set<Waiter>();
  passes = 0;
}

/** A fixed number of turns, handed out by priority and then in the order of asking. */
export class Turns {
  readonly #lines = new Map(PRIORITIES.map((priority) => [priority, new Line()]));
  readonly #watched = new WeakSet<AbortSignal>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Throws as soon as `signal` aborts. Whoever gets a turn must `release` it. */
  async take(priority: Priority, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) throw abortError(signal);
    if (this.#free > 0) {
      this.#free--;
      return;
    }
    const turn = deferred();
    this.#lines.get(priority)?.waiters.add({ turn, signal });
    if (signal) this.#watch(signal);
    await turn.promise;
  }

  release(): void {
    const lines = [...this.#lines.values()].filter(({ waiters }) => waiters.size > 0);
    const next = lines.find(({ passes }) => passes >= MAX_PASSES) ?? lines[0];
    const [waiter] = next?.waiters ?? [];
    if (!next || !waiter) {
      this.#free++;
      return;
    }
    for (const line of lines) line.passes = line === next ? 0 : line.passes + 1;
    next.waiters.delete(waiter);
    waiter.turn.resolve();
  }

  /** One listener for a signal, as thousands of waiters may share it. */
  #watch(signal: AbortSignal): void {
    if (this.#watched.has(signal)) return;
    this.#watched.add(signal);
    const dropWaiters = (): void => {
      for (const { waiters } of this.#lines.values()) {
        for (const waiter of waiters)
          if (waiter.signal === signal && waiters.delete(waiter))
            waiter.turn.reject(abortError(signal));
      }
    };
    signal.addEventListener("abort", dropWaiters, { once: true });
  }
}
