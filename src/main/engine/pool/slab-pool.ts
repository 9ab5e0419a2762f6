import { allocateAligned } from "../../../shared/threads/shared-memory.js";
import { PrioritySemaphore } from "./priority-semaphore.js";

/** Only a disk has a use for aligned memory, from which it writes with direct I/O. */
export function allocateSlab(sizeBytes: number, isForDisk: boolean): Buffer {
  return isForDisk ? allocateAligned(sizeBytes) : Buffer.from(new SharedArrayBuffer(sizeBytes));
}

/** A fixed number of reused slabs. Waiting for one is what slows a source that is too fast. */
export class SlabPool {
  readonly count: number;
  inUse = 0;
  readonly #permits: PrioritySemaphore;
  readonly #allocate: () => Buffer;
  readonly #free: Buffer[] = [];

  constructor(count: number, allocate: () => Buffer) {
    this.count = count;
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
