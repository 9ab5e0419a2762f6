import { copyInto } from "../../../shared/bytes.js";
import { MIB } from "../../../shared/constants.js";

/** One for readers, who take turns, and one for blocks. */
const MAX_SPARES = 2;

/**
 * Puts large rows where a worker can read them. The memory is used again, because a thread's
 * collector does not count shared memory and so is in no hurry to free it.
 */
export class SharedCopies {
  readonly #spares: Buffer[] = [];

  /** The copy is valid until `use` settles. */
  async lend<T>(row: Uint8Array, use: (copy: Uint8Array) => Promise<T>): Promise<T> {
    let memory = this.#spares.pop();
    if (!memory || memory.length < row.length)
      memory = Buffer.from(new SharedArrayBuffer(Math.ceil(row.length / MIB) * MIB));
    copyInto(memory, 0, row);
    try {
      return await use(memory.subarray(0, row.length));
    } finally {
      if (this.#spares.length < MAX_SPARES) this.#spares.push(memory);
    }
  }
}
