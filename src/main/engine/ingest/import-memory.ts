import { InFlight } from "../../../shared/async/in-flight.js";
import { abortError } from "../../../shared/async/promises.js";
import type { PooledBuffer } from "../pool/buffer-pool.js";
import type { SlabPool } from "../pool/slab-pool.js";
import type { FilledSlab, SlabAllocator } from "./fill-slabs.js";
import type { ReceivedChunk } from "./response-reader.js";

/**
 * The shared memory that one import holds: the buffers that its chunks came in, until they are
 * unpacked, and its slabs, until their proofs are written. The stages only borrow it.
 */
export class ImportMemory implements SlabAllocator {
  readonly signal: AbortSignal;
  readonly #pool: SlabPool;
  /** Each slab, with the function that releases it. */
  readonly #slabs = new Map<Buffer, () => void>();
  /** How many of the import's chunks lie in each buffer. */
  readonly #buffers = new Map<PooledBuffer, number>();
  readonly #waits = new InFlight("waits for slabs");

  constructor(pool: SlabPool, signal: AbortSignal) {
    this.#pool = pool;
    this.signal = signal;
  }

  /** A buffer that serves as a slab counts as one of the pool's, whose own memory then stays untouched. */
  takeSlab(inPlace: PooledBuffer | undefined): Promise<Buffer> {
    return this.#waits.run(async () => {
      const pooled = await this.#pool.acquire(this.signal);
      const slab = inPlace?.bytes ?? pooled;
      inPlace?.retain();
      this.#slabs.set(slab, () => {
        inPlace?.release();
        this.#pool.release(pooled);
      });
      return slab;
    });
  }

  retain({ buffer }: ReceivedChunk): void {
    if (this.signal.aborted) throw abortError(this.signal);
    const chunks = this.#buffers.get(buffer) ?? 0;
    if (chunks === 0) buffer.retain();
    this.#buffers.set(buffer, chunks + 1);
  }

  releaseChunks({ chunks }: FilledSlab): void {
    for (const { received } of chunks) if (received) this.#releaseChunk(received);
  }

  /** Returns the slab to its pool once the writer has `copied` it. */
  releaseSlab(slab: Buffer, copied: Promise<void>): void {
    void this.#waits.run(() => copied.then(() => this.#releaseSlab(slab)));
  }

  /** The import has ended, and no stage may be using its memory any more. */
  async releaseAll(): Promise<void> {
    await this.#waits.drain();
    for (const slab of this.#slabs.keys()) this.#releaseSlab(slab);
    for (const buffer of this.#buffers.keys()) this.#releaseBuffer(buffer);
  }

  #releaseSlab(slab: Buffer): void {
    this.#slabs.get(slab)?.();
    this.#slabs.delete(slab);
  }

  #releaseChunk({ buffer }: ReceivedChunk): void {
    const chunks = this.#buffers.get(buffer) ?? 0;
    if (chunks > 1) this.#buffers.set(buffer, chunks - 1);
    else this.#releaseBuffer(buffer);
  }

  #releaseBuffer(buffer: PooledBuffer): void {
    if (this.#buffers.delete(buffer)) buffer.release();
  }
}
