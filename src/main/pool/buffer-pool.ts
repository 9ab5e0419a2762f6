const SMALLEST_BYTES = 64 * 1024;
/** A buffer that nobody has wanted for this long, or twice this long, is left to the collector. */
const IDLE_MS = 30_000;

/** Shared memory that goes back to its pool when the last of its users has released it. */
export class PooledBuffer {
  readonly bytes: Buffer;
  readonly #onFree: () => void;
  #users = 1;

  constructor(bytes: Buffer, onFree: () => void) {
    this.bytes = bytes;
    this.#onFree = onFree;
  }

  /** Adds a user, who must call `release` once. */
  retain(): void {
    if (this.#users++ <= 0) throw new Error("broken invariant: a free buffer is retained");
  }

  /** No thread may use the bytes on this user's behalf any more. */
  release(): void {
    if (--this.#users < 0) throw new Error("broken invariant: a free buffer is released");
    if (this.#users === 0) this.#onFree();
  }
}

/**
 * Shared memory for bytes on their way between threads. It is used again, because V8 answers fresh
 * buffers with full collections, and is slow to free shared ones. Callers bound what they take.
 */
export class BufferPool {
  /** By size, with the most recently used last. */
  readonly #free = new Map<number, { readonly bytes: Buffer; readonly sinceMs: number }[]>();
  #sweep: NodeJS.Timeout | undefined;

  /** The size of the buffer that `take` gives: a power of two. */
  static sizeFor(minBytes: number): number {
    return 2 ** Math.ceil(Math.log2(Math.max(minBytes, SMALLEST_BYTES)));
  }

  /** It holds whatever its last user left there. */
  take(minBytes: number): PooledBuffer {
    const size = BufferPool.sizeFor(minBytes);
    const bytes = this.#free.get(size)?.pop()?.bytes ?? Buffer.from(new SharedArrayBuffer(size));
    return new PooledBuffer(bytes, () => this.#add(bytes));
  }

  /** Leaves every free buffer to the collector. */
  clear(): void {
    this.#free.clear();
    clearInterval(this.#sweep);
    this.#sweep = undefined;
  }

  #add(bytes: Buffer): void {
    const free = this.#free.get(bytes.length) ?? [];
    free.push({ bytes, sinceMs: performance.now() });
    this.#free.set(bytes.length, free);
    this.#sweep ??= setInterval(() => this.#dropIdle(), IDLE_MS).unref();
  }

  #dropIdle(): void {
    for (const [size, free] of this.#free) {
      const recent = free.filter(({ sinceMs }) => performance.now() - sinceMs < IDLE_MS);
      if (recent.length > 0) this.#free.set(size, recent);
      else this.#free.delete(size);
    }
    if (this.#free.size === 0) this.clear();
  }
}
