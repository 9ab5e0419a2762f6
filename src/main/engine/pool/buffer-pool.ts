import { MIB } from "../../../shared/constants.js";
import { allocateShared, collectInAllThreads } from "../../../shared/threads/shared-memory.js";

const SMALLEST_BYTES = 64 * 1024;
/** A buffer that nobody has taken for this long is dropped. */
const IDLE_MS = 3000;
/** Less than this is not worth a collection. */
const MIN_DROPPED_BYTES = 16 * MIB;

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

interface FreeBuffer {
  readonly bytes: Buffer;
  /** How many times the pool had looked for idle buffers when this one came back. */
  readonly round: number;
}

const sizeOf = (buffers: readonly FreeBuffer[]): number =>
  buffers.reduce((sum, { bytes }) => sum + bytes.length, 0);

/**
 * Shared memory for bytes on their way between threads. It is used again, because V8 answers fresh
 * buffers with full collections, and dropped only after a burst has ended. Callers bound what they
 * take, and so what the pool holds.
 */
export class BufferPool {
  /** By size. The buffer that came back last is taken first, so that the others go idle. */
  readonly #free = new Map<number, FreeBuffer[]>();
  readonly #onDropped: (() => unknown) | undefined;
  #round = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `onDropped` must make the workers that have seen the buffers collect their garbage. */
  constructor(onDropped?: () => unknown) {
    this.#onDropped = onDropped;
  }

  /** The size of the buffer that `take` gives: a power of two. */
  static sizeFor(minBytes: number): number {
    return 2 ** Math.ceil(Math.log2(Math.max(minBytes, SMALLEST_BYTES)));
  }

  /** It holds whatever its last user left there. */
  take(minBytes: number, onFree?: () => void): PooledBuffer {
    const size = BufferPool.sizeFor(minBytes);
    const free = this.#free.get(size) ?? [];
    this.#free.set(size, free);
    const bytes = free.pop()?.bytes ?? allocateShared(size);
    return new PooledBuffer(bytes, () => {
      free.push({ bytes, round: this.#round });
      this.#startTimer();
      onFree?.();
    });
  }

  #startTimer(): void {
    this.#timer ??= setTimeout(() => this.#dropIdle(), IDLE_MS).unref();
  }

  #dropIdle(): void {
    const lists = [...this.#free.values()];
    const isIdle = ({ round }: FreeBuffer): boolean => round < this.#round;
    if (sizeOf(lists.flat().filter(isIdle)) >= MIN_DROPPED_BYTES) {
      for (const free of lists) free.splice(0, free.findLastIndex(isIdle) + 1);
      // The collection starts at once, so this function must have dropped its references first.
      setImmediate(collectInAllThreads);
      this.#onDropped?.();
    }
    this.#round++;
    this.#timer = undefined;
    if (sizeOf(lists.flat()) >= MIN_DROPPED_BYTES) this.#startTimer();
  }
}
