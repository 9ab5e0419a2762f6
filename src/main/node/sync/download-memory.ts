import { MIB } from "../../../shared/constants.js";
import type { BufferPool, PooledBuffer } from "../../engine/pool/buffer-pool.js";

/** The memory for responses and for blocks that are not yet committed. */
export class DownloadMemory {
  /** The option `aheadBytes`. */
  readonly limitBytes: number;
  /** A moving average of the blocks that arrive. The first guess makes a batch of 32 slots. */
  blockBytes = (3 * MIB) / 32;
  readonly #buffers: Pick<BufferPool, "take">;
  readonly #onFree: () => void;
  #heldBytes = 0;

  constructor(limitBytes: number, buffers: Pick<BufferPool, "take">, onFree: () => void) {
    this.limitBytes = limitBytes;
    this.#buffers = buffers;
    this.#onFree = onFree;
  }

  /** Whether so many more bytes stay within a share of the limit. */
  fits(bytes: number, share = 1): boolean {
    return this.#heldBytes + bytes <= share * this.limitBytes;
  }

  take(bytes: number): PooledBuffer {
    this.#heldBytes += bytes;
    return this.#buffers.take(bytes, () => {
      this.#heldBytes -= bytes;
      this.#onFree();
    });
  }

  countBlock(sizeBytes: number): void {
    this.blockBytes += (sizeBytes - this.blockBytes) / 8;
  }
}
