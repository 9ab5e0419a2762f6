import { abortError, type Deferred, deferred } from "../../../shared/async/promises.js";

/** In the order in which they are served. `background` is ranges, reads and maintenance. */
const PRIORITIES = ["block", "aggregate", "vote", "background"] as const;
export type Priority = (typeof PRIORITIES)[number];

/** A queue that was skipped this often is served next, so that none starves. */
const MAX_PASSES = 16;

interface Waiter {
  readonly permit: Deferred<PrioritySemaphore>;
  readonly signal: AbortSignal | undefined;
}

class Queue {
  readonly waiters = new Set<Waiter>();
  passes = 0;
}

/** A semaphore whose permits go to the highest priority first, and then in order of arrival. */
export class PrioritySemaphore {
  readonly #queues = new Map(PRIORITIES.map((priority) => [priority, new Queue()]));
  readonly #watched = new WeakSet<AbortSignal>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Throws as soon as `signal` aborts. The caller must call `release` on the semaphore that is returned. */
  async take(priority: Priority, signal?: AbortSignal): Promise<PrioritySemaphore> {
    if (signal?.aborted) throw abortError(signal);
    if (this.#free > 0) {
      this.#free--;
      return this;
    }
    const permit = deferred<PrioritySemaphore>();
    this.#queues.get(priority)?.waiters.add({ permit, signal });
    if (signal) this.#watch(signal);
    return permit.promise;
  }

  /** Moves the waiters of this priority to another semaphore. */
  moveWaiters(priority: Priority, other: PrioritySemaphore): void {
    const waiters = this.#queues.get(priority)?.waiters;
    for (const { permit, signal } of waiters ?? [])
      other.take(priority, signal).then(permit.resolve, permit.reject);
    waiters?.clear();
  }

  release(): void {
    const queues = [...this.#queues.values()].filter(({ waiters }) => waiters.size > 0);
    const next = queues.find(({ passes }) => passes >= MAX_PASSES) ?? queues[0];
    const [waiter] = next?.waiters ?? [];
    if (!next || !waiter) {
      this.#free++;
      return;
    }
    for (const queue of queues) queue.passes = queue === next ? 0 : queue.passes + 1;
    next.waiters.delete(waiter);
    waiter.permit.resolve(this);
  }

  /** One listener for a signal, as thousands of waiters may share it. */
  #watch(signal: AbortSignal): void {
    if (this.#watched.has(signal)) return;
    this.#watched.add(signal);
    const dropWaiters = (): void => {
      for (const { waiters } of this.#queues.values()) {
        for (const waiter of waiters)
          if (waiter.signal === signal && waiters.delete(waiter))
            waiter.permit.reject(abortError(signal));
      }
    };
    signal.addEventListener("abort", dropWaiters, { once: true });
  }
}
