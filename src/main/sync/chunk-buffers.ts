import { MIB } from "../../shared/constants.js";

/** Sizes are rounded up to this, so that a buffer fits blocks of about the same size. */
const STEP_BYTES = 32 * 1024;
const MAX_SPARE_BYTES = 64 * MIB;

/** Memory for downloaded blocks. It is used again, as fresh pages cost more than the copy into them. */
export class ChunkBuffers {
  readonly #spare = new Map<number, Buffer[]>();
  #spareBytes = 0;

  /** The size of the buffer that `take` gives for `bytes`. */
  static sizeFor(bytes: number): number {
    return bytes < STEP_BYTES ? bytes : Math.ceil(bytes / STEP_BYTES) * STEP_BYTES;
  }

  take(bytes: number): Buffer {
    const size = ChunkBuffers.sizeFor(bytes);
    const buffer = this.#spare.get(size)?.pop();
    if (buffer) this.#spareBytes -= size;
    return buffer ?? Buffer.allocUnsafeSlow(size);
  }

  /** Takes back the buffer that `view` lies in. Nothing may read it any more. */
  give({ buffer }: Uint8Array): void {
    const size = buffer.byteLength;
    if (size < STEP_BYTES || this.#spareBytes + size > MAX_SPARE_BYTES) return;
    const spare = this.#spare.get(size) ?? [];
    spare.push(Buffer.from(buffer));
    this.#spare.set(size, spare);
    this.#spareBytes += size;
  }
}
