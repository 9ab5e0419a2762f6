import { PrioritySemaphore } from "./priority-semaphore.js";

/**
 * Shared memory that is allocated once and used again and again. A slab is sized for the largest
 * input allowed; the system backs only the pages that are touched. Waiting here is the backpressure.
 */
export class SlabPool {
  inUse = 0;
  readonly #permits: PrioritySemaphore;
  readonly #allocate: () => Buffer;
  readonly #free: Buffer[] = [];

  constructor(count: number, allocate: () => Buffer) {
    this.#permits = new PrioritySemaphore(count);
    this.#allocate = allocate;
  }

  /** First come, first served. */
  async acquire(signal: AbortSignal): Promise<Buffer> {
    await this.#permits.take("background", signal);
    try {
      const slab = this.#free.pop() ?? this.#allocate();
      this.inUse++;
      return slab;
    } catch (error) {
      this.#permits.release();
      throw error;
    }
  }

  /** No worker and no write may be using the slab any more. */
  release(slab: Buffer): void {
    this.#free.push(slab);
    this.inUse--;
    this.#permits.release();
  }
}
