import pLimit, { type LimitFunction } from "p-limit";
import { InFlight } from "../../shared/in-flight.js";
import { MAX_BLOCKS_PER_SENDER } from "../pool/verifier-pool.js";

/** Half of the blocks that may be in progress, so that others always have room. */
const MAX_WAITING_PER_SENDER = 128;

/** Verifies only a few blocks of one sender at a time, so that those which hang hold up no other's. */
export class SenderLimit {
  readonly #bySender = new Map<string, { run: LimitFunction; calls: InFlight }>();

  async run<T>(sender: string | undefined, work: () => Promise<T>): Promise<T> {
    if (sender === undefined) return work();
    const queue = this.#bySender.get(sender) ?? {
      run: pLimit(MAX_BLOCKS_PER_SENDER),
      calls: new InFlight("blocks of this sender", MAX_WAITING_PER_SENDER),
    };
    this.#bySender.set(sender, queue);
    return queue.calls
      .run(() => queue.run(work))
      .finally(() => {
        if (this.#bySender.get(sender)?.calls.count === 0) this.#bySender.delete(sender);
      });
  }
}
