const SMALLEST_BYTES = 64 * 1024;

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

  /** Removes a user, after which no thread may touch the bytes for it. */
  release(): void {
    if (--this.#users < 0) throw new Error("broken invariant: a free buffer is released");
    if (this.#users === 0) this.#onFree();
  }
}

/**
 * Shared memory for bytes on their way between threads. It is used again, because V8 answers fresh
 * buffers with full collections. None is ever dropped: V8 is so slow to free shared memory that this
 * would take more of it. Callers bound what they take, and so what the pool holds.
 */
export class BufferPool {
  /** The free buffers, by size. */
  readonly #free = new Map<number, Buffer[]>();

  /** The size of the buffer that `take` gives: a power of two. */
  static sizeFor(minBytes: number): number {
    return 2 ** Math.ceil(Math.log2(Math.max(minBytes, SMALLEST_BYTES)));
  }

  /** It holds whatever its last user left there. */
  take(minBytes: number, onFree?: () => void): PooledBuffer {
    const size = BufferPool.sizeFor(minBytes);
    const free = this.#free.get(size) ?? [];
    this.#free.set(size, free);
    const bytes = free.pop() ?? Buffer.from(new SharedArrayBuffer(size));
    return new PooledBuffer(bytes, () => {
      free.push(bytes);
      onFree?.();
    });
  }
}
