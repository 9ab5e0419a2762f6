import pLimit, { type LimitFunction } from "p-limit";
import { VerityError } from "../../shared/errors.js";
import { MAX_BLOCKS_PER_SENDER } from "../pool/verifier-pool.js";

/** Half of the blocks that may be in progress, so that others always have room. */
const MAX_WAITING_PER_SENDER = 128;

/** Verifies only a few blocks of one sender at a time, so that those which hang hold up no other's. */
export class SenderLimit {
  readonly #bySender = new Map<string, { readonly run: LimitFunction; calls: number }>();

  async run<T>(sender: string | undefined, work: () => Promise<T>): Promise<T> {
    if (sender === undefined) return work();
    const queue = this.#bySender.get(sender) ?? { run: pLimit(MAX_BLOCKS_PER_SENDER), calls: 0 };
    if (queue.calls >= MAX_WAITING_PER_SENDER)
      throw new VerityError("BUSY", `${queue.calls} blocks of this sender are in progress already`);
    this.#bySender.set(sender, queue);
    queue.calls++;
    try {
      return await queue.run(work);
    } finally {
      if (--queue.calls === 0) this.#bySender.delete(sender);
    }
  }
}
