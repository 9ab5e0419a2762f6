import { abortError, type Deferred, deferred } from "../../shared/async.js";

/** In the order in which they are served. `background` is ranges, reads and maintenance. */
const PRIORITIES = ["block", "aggregate", "vote", "background"] as const;
export type Priority = (typeof PRIORITIES)[number];

/** A line that was passed over this often goes next, so that none starves. */
const MAX_PASSES = 16;

interface Waiter {
  readonly turn: Deferred<Turns>;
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

  /** Throws as soon as `signal` aborts. The caller must `release` the `Turns` that it gets back. */
  async take(priority: Priority, signal?: AbortSignal): Promise<Turns> {
    if (signal?.aborted) throw abortError(signal);
    if (this.#free > 0) {
      this.#free--;
      return this;
    }
    const turn = deferred<Turns>();
    this.#lines.get(priority)?.waiters.add({ turn, signal });
    if (signal) this.#watch(signal);
    return turn.promise;
  }

  /** Those who wait with this priority wait at `other` instead. */
  moveWaiters(priority: Priority, other: Turns): void {
    const waiters = this.#lines.get(priority)?.waiters;
    for (const { turn, signal } of waiters ?? [])
      other.take(priority, signal).then(turn.resolve, turn.reject);
    waiters?.clear();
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
    waiter.turn.resolve(this);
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
