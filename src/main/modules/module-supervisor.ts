import { InFlight } from "../../shared/async/in-flight.js";
import { type Deferred, deferred, ignore, linkAbort } from "../../shared/async/promises.js";
import { exponentialBackoff, pause, retry, supervise } from "../../shared/async/retry.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import type { DurableChain } from "../engine/chain/reads/chain-feed.js";
import { type EventDelivery, FailedEvent } from "./event-delivery.js";
import { skippedBy, UnreachableHead } from "./plan-next-action.js";
import type { ModuleStatus } from "./status.js";

const BACKOFF = exponentialBackoff(100, 30_000);
/** How often a parked module checks whether the blocks that it lacks, or a reorg, have come. */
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
  #isStopped = false;
  readonly #name: string;
  readonly #finished: Promise<void>;

  constructor(delivery: EventDelivery) {
    this.delivery = delivery;
    this.#name = delivery.deps.manifest.name;
    this.#waiterLimit = new InFlight(`waits for module ${this.#name}`, MAX_WAITERS);
    this.#finished = this.#supervise();
  }

  status(): ModuleStatus {
    const { feed, store } = this.delivery.deps;
    const { cursor } = this.delivery;
    const { block, finalized } = cursor;
    return {
      name: this.#name,
      state: this.#state,
      cursor: block,
      finalized,
      lagSlots: Math.max(0, feed.durable().head.slot - block.slot),
      usedBytes: store.summary.usedBytes,
      error: this.#error,
      ...skippedBy(cursor),
    };
  }

  /** Resolves once the module has caught up with the durable chain as it is now. */
  async caughtUp(): Promise<void> {
    if (this.#isStopped) throw this.#stoppedError();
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
    await Promise.all([this.delivery.stop(), this.#finished]);
    this.#isStopped = true;
    for (const waiter of this.#waiters.splice(0)) waiter.reject(this.#stoppedError());
  }

  /** Runs the module until it has failed too often, and again whenever a reorg removes the cause. */
  async #supervise(): Promise<void> {
    const { delivery } = this;
    const signal = delivery.stopped;
    while (!signal.aborted) {
      let last: unknown;
      await supervise((markHealthy) => this.#run(markHealthy), {
        backoff: BACKOFF,
        signal,
        shouldRetry: async (error, failures) => {
          await delivery.stopInstance();
          last = error;
          // The next run parks the module until the lost writes are undone.
          if (delivery.deps.store.summary.lostWrites) return true;
          return this.#mayRestart(messageOf(error), failures);
        },
      });
      const reason = async (): Promise<string | undefined> =>
        last instanceof FailedEvent && (await delivery.isObsolete(last).catch(() => false))
          ? undefined
          : messageOf(last);
      if (!signal.aborted) await this.#parkWhile(reason, "is past the block that it failed on");
    }
  }

  /** A cursor that cannot reach the head is not a failure of the module, so it does not count as one. */
  #run(markHealthy: () => void): Promise<never> {
    const { delivery } = this;
    return retry(() => this.#runInstance(markHealthy).finally(() => delivery.stopInstance()), {
      signal: delivery.stopped,
      shouldRetry: (error) => error instanceof UnreachableHead,
    });
  }

  #mayRestart(cause: string, failures: number): boolean {
    const { manifest, logger } = this.delivery.deps;
    this.#error = cause;
    if (failures >= manifest.maxFailures) return false;
    this.#state = "restarting";
    logger.warn(`module ${this.#name} restarts in ${BACKOFF(failures)} ms: ${cause}`);
    return true;
  }

  /** Runs one process of the module, until that fails. */
  async #runInstance(markHealthy: () => void): Promise<never> {
    const { delivery } = this;
    // First, so that init does not migrate the store of another chain.
    await this.#parkWhile(
      async () => (await delivery.blocker())?.message,
      "can reach the head again",
    );
    const instance = await delivery.load();
    await delivery.start(instance);
    this.#state = "running";
    const onProgress = (): void => {
      markHealthy();
      this.#error = undefined;
    };
    for (;;) {
      const chain = delivery.deps.feed.durable();
      const { checkpoint } = delivery.deps.feed.history();
      const earlierWaiters = this.#waiters.length;
      instance.ended.throwIfAborted();
      const wasBehind = !delivery.isCaughtUp(chain);
      if (wasBehind) await delivery.advance(instance, chain, onProgress);
      // The target is fixed while someone waits, or a fast chain could keep them waiting for ever.
      // Only a move to a checkpoint replaces it.
      const hasMoved = (): boolean => delivery.deps.feed.history().checkpoint !== checkpoint;
      while (earlierWaiters > 0 && !hasMoved() && !delivery.isCaughtUp(chain)) {
        await delivery.advance(instance, chain, onProgress);
      }
      if (hasMoved()) continue;
      // It has recovered if nothing is left to do, even if no event came since the failure.
      if (!wasBehind) this.#error = undefined;
      for (const waiter of this.#waiters.splice(0, earlierWaiters)) waiter.resolve();
      if (!wasBehind) await this.#idle(chain, instance.ended);
    }
  }

  /** Keeps the module parked for as long as there is a reason, or until it is stopped. */
  async #parkWhile(reasonToPark: () => Promise<string | undefined>, relief: string): Promise<void> {
    const { stopped, deps } = this.delivery;
    let isParked = false;
    for (;;) {
      const earlierWaiters = this.#waiters.length;
      const reason = await reasonToPark();
      if (reason === undefined) break;
      // The reason changes as backfill proceeds, but only the first one is logged.
      if (!isParked || reason !== this.#error) await this.#park(reason);
      if (!isParked) deps.logger.error(this.#parkedError().message);
      isParked = true;
      for (const waiter of this.#waiters.splice(0, earlierWaiters))
        waiter.reject(this.#parkedError());
      if (!stopped.aborted && this.#waiters.length === 0) await this.#pause();
      if (stopped.aborted) return;
    }
    if (!isParked) return;
    this.#state = "starting";
    this.#error = undefined;
    deps.logger.info(`module ${this.#name} ${relief}, and goes on`);
  }

  async #pause(): Promise<void> {
    const wake = new AbortController();
    this.#checkNow = () => wake.abort();
    const unlink = linkAbort(wake, this.delivery.stopped);
    await pause(RECHECK_MS, wake.signal).finally(unlink);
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

  async #park(cause: string): Promise<void> {
    const { logger } = this.delivery.deps;
    await this.delivery
      .noteError(cause)
      .catch((error: unknown) => logger.warn(`module ${this.#name}: ${messageOf(error)}`));
    this.#state = "parked";
    this.#error = cause;
  }

  #parkedError(): VerityError {
    return new VerityError("MODULE_FAILED", `module ${this.#name} is parked: ${this.#error}`);
  }

  #stoppedError(): VerityError {
    return new VerityError("CLOSED", `module ${this.#name} was stopped`);
  }
}
