import { InFlight } from "../../../shared/async/in-flight.js";
import { abortError, ignore } from "../../../shared/async/promises.js";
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
  readonly #slabs = new Set<Buffer>();
  readonly #chunks = new Set<ReceivedChunk>();
  readonly #waits = new InFlight("waits for slabs");

  constructor(pool: SlabPool, signal: AbortSignal) {
    this.#pool = pool;
    this.signal = signal;
  }

  takeSlab(): Promise<Buffer> {
    return this.#waits.run(async () => {
      const slab = await this.#pool.acquire(this.signal);
      this.#slabs.add(slab);
      return slab;
    });
  }

  retain(chunk: ReceivedChunk): void {
    if (this.signal.aborted) throw abortError(this.signal);
    chunk.buffer.retain();
    this.#chunks.add(chunk);
  }

  releaseChunks({ chunks }: FilledSlab): void {
    for (const { received } of chunks) if (received) this.#releaseChunk(received);
  }

  /** Returns the slab to its pool once the writer has `copied` it. If that fails, `releaseAll` does. */
  releaseSlab(slab: Buffer, copied: Promise<void>): void {
    void this.#waits.run(() => copied.then(() => this.#releaseSlab(slab), ignore));
  }

  /** The import has ended, and no stage may be using its memory any more. */
  async releaseAll(): Promise<void> {
    await this.#waits.drain();
    for (const slab of this.#slabs) this.#releaseSlab(slab);
    for (const chunk of this.#chunks) this.#releaseChunk(chunk);
  }

  #releaseSlab(slab: Buffer): void {
    if (this.#slabs.delete(slab)) this.#pool.release(slab);
  }

  #releaseChunk(chunk: ReceivedChunk): void {
    if (this.#chunks.delete(chunk)) chunk.buffer.release();
  }
}
