import { type Deferred, deferred, ignore } from "../../shared/async.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { InFlight } from "../../shared/in-flight.js";
import { exponentialBackoff, pause, retry } from "../../shared/retry.js";
import { supervise } from "../../shared/supervise.js";
import type { DurableChain } from "../chain/chain-feed.js";
import type { EventDelivery } from "./event-delivery.js";
import { UnreachableHead } from "./plan-next-action.js";
import type { ModuleStatus } from "./status.js";

const BACKOFF = exponentialBackoff(100, 30_000);
/** The feed does not announce backfill, so a module that lacks blocks checks this often. */
const RECHECK_MS = 1000;
const MAX_WAITERS = 1024;

/** Runs one version of a module, restarts it when it fails, and parks it after too many failures. */
export class ModuleSupervisor {
  readonly delivery: EventDelivery;
  #state: ModuleStatus["state"] = "starting";
  #error: string | undefined;
  /** Set while the module has nothing to do. */
  #idleAt: DurableChain | undefined;
  readonly #waiters: Deferred<void>[] = [];
  readonly #waiterLimit: InFlight;
  #checkNow = ignore;
  #finalError: VerityError | undefined;
  readonly #name: string;
  readonly #finished: Promise<void>;

  constructor(delivery: EventDelivery) {
    this.delivery = delivery;
    this.#name = delivery.deps.manifest.name;
    this.#waiterLimit = new InFlight(`waits for module ${this.#name}`, MAX_WAITERS);
    this.#finished = supervise((markHealthy) => this.#run(markHealthy), {
      backoff: BACKOFF,
      signal: delivery.stopped,
      shouldRetry: (error, failures) => this.#onFailure(messageOf(error), failures),
    });
  }

  status(): ModuleStatus {
    const { feed, store } = this.delivery.deps;
    const { block, finalized, skipped } = this.delivery.cursor;
    return {
      name: this.#name,
      state: this.#state,
      cursor: block,
      finalized,
      lagSlots: Math.max(0, feed.durable().head.slot - block.slot),
      usedBytes: store.summary.usedBytes,
      error: this.#error,
      ...(skipped && { skipped }),
    };
  }

  /** Resolves once the module has caught up with the durable chain as it is now. */
  async caughtUp(): Promise<void> {
    if (this.#finalError) throw this.#finalError;
    if (this.#idleAt === this.delivery.deps.feed.durable()) return;
    await this.#waiterLimit.run(() => {
      const waiter = deferred();
      this.#waiters.push(waiter);
      this.#checkNow();
      return waiter.promise;
    });
  }

  /** Abandons a running call, but lets a commit finish. */
  async stop(): Promise<void> {
    const stopping = this.delivery.stop();
    this.#checkNow();
    await Promise.all([stopping, this.#finished]);
    this.#failWaiters(new VerityError("CLOSED", `module ${this.#name} was stopped`));
  }

  /** A cursor that cannot reach the head is not a failure of the module, so it does not count as one. */
  #run(markHealthy: () => void): Promise<never> {
    const { delivery } = this;
    return retry(() => this.#runInstance(markHealthy).finally(() => delivery.stopInstance()), {
      signal: delivery.stopped,
      shouldRetry: (error) => error instanceof UnreachableHead,
    });
  }

  /** Returns whether the module is restarted. Otherwise it is parked. */
  async #onFailure(cause: string, failures: number): Promise<boolean> {
    const { manifest, logger } = this.delivery.deps;
    this.#error = cause;
    if (failures >= manifest.maxFailures) this.#failWaiters(await this.#park(cause));
    else {
      this.#state = "restarting";
      logger.warn(`module ${this.#name} restarts in ${BACKOFF(failures)} ms: ${cause}`);
    }
    return failures < manifest.maxFailures;
  }

  /** Runs one process of the module, until that fails. */
  async #runInstance(markHealthy: () => void): Promise<never> {
    const { delivery } = this;
    // First, so that init does not migrate the store of another chain.
    await this.#waitUntilReachable();
    const instance = await delivery.load();
    await delivery.init(instance);
    this.#state = "running";
    const onProgress = (): void => {
      markHealthy();
      this.#error = undefined;
    };
    for (;;) {
      const chain = delivery.deps.feed.durable();
      const earlierWaiters = this.#waiters.length;
      instance.ended.throwIfAborted();
      const wasBehind = !delivery.isCaughtUp(chain);
      if (wasBehind) await delivery.advance(instance, chain, onProgress);
      // The target is fixed while someone waits, or a fast chain could keep them waiting for ever.
      while (earlierWaiters > 0 && !delivery.isCaughtUp(chain)) {
        await delivery.advance(instance, chain, onProgress);
      }
      for (const waiter of this.#waiters.splice(0, earlierWaiters)) waiter.resolve();
      if (!wasBehind) await this.#idle(chain, instance.ended);
    }
  }

  /** Keeps the module parked while its cursor cannot reach the head. */
  async #waitUntilReachable(): Promise<void> {
    let parked: VerityError | undefined;
    for (;;) {
      const earlierWaiters = this.#waiters.length;
      const blocker = await this.delivery.blocker();
      if (!blocker) break;
      // The message changes as backfill proceeds, but only the first one is logged.
      if (!parked) await this.#park(blocker.message);
      this.#error = blocker.message;
      parked = this.#parkedError();
      for (const waiter of this.#waiters.splice(0, earlierWaiters)) waiter.reject(parked);
      this.delivery.stopped.throwIfAborted();
      if (this.#waiters.length === 0) await this.#pause();
    }
    if (!parked) return;
    this.#state = "starting";
    this.#error = undefined;
    this.delivery.deps.logger.info(
      `module ${this.#name} has the blocks that it needs, and goes on`,
    );
  }

  async #pause(): Promise<void> {
    const wake = new AbortController();
    this.#checkNow = () => wake.abort();
    await pause(RECHECK_MS, wake.signal);
  }

  /** The only place that waits on the feed, so a busy or parked module asks for no fsync. */
  async #idle(chain: DurableChain, instanceEnded: AbortSignal): Promise<void> {
    this.#idleAt = chain;
    try {
      await this.delivery.deps.feed.waitForChange(chain, instanceEnded);
    } finally {
      this.#idleAt = undefined;
    }
  }

  async #park(cause: string): Promise<VerityError> {
    const { logger } = this.delivery.deps;
    await this.delivery
      .noteError(cause)
      .catch((error: unknown) => logger.warn(`module ${this.#name}: ${messageOf(error)}`));
    this.#state = "parked";
    this.#error = cause;
    const parked = this.#parkedError();
    logger.error(parked.message);
    return parked;
  }

  #parkedError(): VerityError {
    return new VerityError("MODULE_FAILED", `module ${this.#name} is parked: ${this.#error}`);
  }

  #failWaiters(error: VerityError): void {
    this.#finalError = error;
    for (const waiter of this.#waiters.splice(0)) waiter.reject(error);
  }
}
