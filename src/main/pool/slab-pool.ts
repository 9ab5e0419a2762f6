import { abortable, type Deferred, deferred } from "../../shared/async.js";

/**
 * Shared memory that is allocated once and used again and again. A slab is sized for the largest
 * input allowed; the system backs only the pages that are touched. Waiting here is the backpressure.
 */
export class SlabPool {
  inUse = 0;
  readonly #count: number;
  readonly #sizeBytes: number;
  readonly #free: Buffer[] = [];
  #released: Deferred<void> = deferred();

  constructor(count: number, sizeBytes: number) {
    this.#count = count;
    this.#sizeBytes = sizeBytes;
  }

  async acquire(signal: AbortSignal): Promise<Buffer> {
    while (this.inUse >= this.#count) await abortable(this.#released.promise, signal);
    this.inUse++;
    return this.#free.pop() ?? Buffer.from(new SharedArrayBuffer(this.#sizeBytes));
  }

  /** No worker and no write may be using the slab any more. */
  release(slab: Buffer): void {
    this.#free.push(slab);
    this.inUse--;
    this.#released.resolve();
    this.#released = deferred();
  }
}
