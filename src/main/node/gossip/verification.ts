import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import { InFlight } from "../../../shared/async/in-flight.js";
import { abortError, type Deferred, deferred } from "../../../shared/async/promises.js";
import { refOf } from "../../../shared/bytes.js";
import { VerityError, withDetails } from "../../../shared/errors.js";
import type { VerifyVoteTask } from "../../../shared/tasks/messages.js";
import type { DecodedBlock } from "../../../shared/tasks/slab-block-layout.js";
import { invalidProof } from "../../../shared/transition/block-checks.js";
import { proofTask } from "../../engine/ingest/check-stage.js";
import type { Priority } from "../../engine/pool/priority-semaphore.js";
import { MAX_BLOCKS_PER_SENDER } from "../../engine/pool/verifier-pool.js";
import type { WorkerPool } from "../../engine/pool/worker-pool.js";
import type { GossipKind } from "../events.js";
import type { GossipMetrics } from "./metrics.js";

/** Four slots of votes from a full registry. */
export const REMEMBERED_MESSAGES = 16_384;

/** It covers the proof too, so a forged copy never passes for the real message. */
export function messageId(kind: GossipKind, ssz: Uint8Array): string {
  return `${kind} ${hash("sha256", ssz, "base64")}`;
}

/** Verifies each message once, however many copies come. Only success is remembered. */
export class GossipVerifier {
  readonly verifies: boolean;
  readonly #passed = new LRUCache<string, true>({ max: REMEMBERED_MESSAGES });
  readonly #inFlight = new Map<string, Deferred<void>>();
  readonly #pool: WorkerPool;
  readonly #metrics: GossipMetrics["verification"];
  readonly #closing: AbortSignal;

  constructor(pool: WorkerPool, metrics: GossipMetrics["verification"], closing: AbortSignal) {
    this.verifies = pool.verifies;
    this.#pool = pool;
    this.#metrics = metrics;
    this.#closing = closing;
    // Closing waits for every call, and must not wait for a verifier that hangs.
    closing.addEventListener("abort", () => {
      for (const outcome of this.#inFlight.values()) outcome.reject(abortError(closing));
    });
  }

  /** Whether the message passed verification, which is always true without a verifier. */
  hasPassed(id: string): boolean {
    return !this.verifies || this.#passed.has(id);
  }

  /** Throws unless the block's proof holds. */
  verifyBlock(id: string, block: DecodedBlock, priority: Priority): Promise<void> {
    return this.#once(id, async () => {
      if (await this.#pool.run("verifyBlock", proofTask(block), priority, this.#closing)) return;
      throw withDetails(invalidProof(), refOf(block));
    });
  }

  /** Throws unless the vote's signature or proof holds. */
  verifyVote(id: string, statement: VerifyVoteTask): Promise<void> {
    return this.#once(id, async () => {
      const { kind } = statement;
      const { seconds, valid, invalid } = this.#metrics[kind];
      const stopTimer = seconds.startTimer();
      const priority = kind === "aggregate" ? "aggregate" : "vote";
      const holds = await this.#pool.run("verifyVote", statement, priority, this.#closing);
      stopTimer();
      (holds ? valid : invalid).inc();
      if (!holds) throw new VerityError("INVALID_SIGNATURE", `the ${kind} does not verify`);
    });
  }

  async #once(id: string, verify: () => Promise<void>): Promise<void> {
    if (!this.hasPassed(id)) await (this.#inFlight.get(id) ?? this.#start(id, verify)).promise;
  }

  #start(id: string, verify: () => Promise<void>): Deferred<void> {
    this.#closing.throwIfAborted();
    const outcome = deferred();
    this.#inFlight.set(id, outcome);
    verify()
      .then(() => void this.#passed.set(id, true))
      .finally(() => this.#inFlight.delete(id))
      .then(outcome.resolve, outcome.reject);
    return outcome;
  }
}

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
