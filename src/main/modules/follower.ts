import { setTimeout as sleep } from "node:timers/promises";
import { type Deferred, deferred, ignore } from "../../shared/async.js";
import { refOf } from "../../shared/bytes.js";
import { hasCode, messageOf, VerityError } from "../../shared/errors.js";
import type { Cursor } from "../../shared/module-store/lmdb-file.js";
import type { Manifest } from "../../shared/modules/messages.js";
import type { ChainFeed, DurableChain } from "../chain/feed.js";
import type { Logger } from "../telemetry/logger.js";
import { ModuleThread } from "./module-thread.js";
import { isLevel, nextSteps, routeFrom } from "./next-steps.js";
import type { ModuleStatus } from "./status.js";
import type { StoreThread } from "./store-thread.js";

/** More blocks a batch share one fsync and round trip; fewer keep main-thread pauses short. */
const MAX_BATCH_BLOCKS = 512;
const FIRST_BATCH_BLOCKS = 32;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 30_000;
const MAX_WAITERS = 1024;

/** Keeps one module following the chain: delivers, commits, restarts and at last parks it. */
export class Follower {
  #state: ModuleStatus["state"] = "starting";
  #error: string | undefined;
  #failures = 0;
  #batchBlocks = FIRST_BATCH_BLOCKS;
  #thread: ModuleThread | undefined;
  /** Set while the module has nothing to do. */
  #idleAt: DurableChain | undefined;
  readonly #waiters: Deferred<void>[] = [];
  #finalError: VerityError | undefined;
  readonly #stopping = new AbortController();
  readonly #finished: Promise<void>;
  readonly #manifest: Manifest;
  readonly #store: StoreThread;
  readonly #feed: ChainFeed;
  readonly #logger: Logger;

  constructor(manifest: Manifest, store: StoreThread, feed: ChainFeed, logger: Logger) {
    this.#manifest = manifest;
    this.#store = store;
    this.#feed = feed;
    this.#logger = logger;
    this.#finished = this.#supervise();
  }

  status(): ModuleStatus {
    const { block, finalized } = this.#cursor;
    return {
      name: this.#manifest.name,
      state: this.#state,
      cursor: block,
      finalized,
      lagSlots: Math.max(0, this.#feed.durable().head.slot - block.slot),
      usedBytes: this.#store.summary.usedBytes,
      error: this.#error,
    };
  }

  /** Resolves once the module is level with the durable chain as it is now, or a later one. */
  async caughtUp(): Promise<void> {
    if (this.#finalError) throw this.#finalError;
    if (this.#idleAt === this.#feed.durable()) return;
    if (this.#waiters.length >= MAX_WAITERS) {
      throw new VerityError(
        "BUSY",
        `${MAX_WAITERS} callers wait for module ${this.#manifest.name}`,
      );
    }
    const waiter = deferred();
    this.#waiters.push(waiter);
    await waiter.promise;
  }

  /** Abandons a running call, but lets a commit finish. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#thread?.end();
    await this.#finished;
    this.#failWaiters(new VerityError("CLOSED", `module ${this.#manifest.name} was stopped`));
  }

  get #cursor(): Cursor {
    const anchor = refOf(this.#feed.anchor);
    return this.#store.summary.cursor ?? { block: anchor, finalized: anchor };
  }

  async #supervise(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const failure: unknown = await this.#live().catch((error: unknown) => error);
      await this.#thread?.end();
      if (signal.aborted) return;
      this.#error = messageOf(failure);
      const isCursorUnknown = hasCode(failure, "NOT_FOUND");
      if (isCursorUnknown || ++this.#failures >= this.#manifest.maxFailures) return this.#park();
      this.#state = "restarting";
      const backoffMs = Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (this.#failures - 1));
      this.#logger.warn(
        `module ${this.#manifest.name} restarts in ${backoffMs} ms: ${this.#error}`,
      );
      await sleep(backoffMs, undefined, { signal }).catch(ignore);
    }
  }

  /** One life of the module's thread, which ends only by throwing. */
  async #live(): Promise<never> {
    // Checked first, so that init does not migrate the store of another chain.
    routeFrom(this.#feed, this.#cursor.block, this.#feed.durable().head, 1);
    const thread = await this.#start();
    this.#state = "running";
    for (;;) {
      const chain = this.#feed.durable();
      const earlierWaiters = this.#waiters.length;
      const isBehind = (): boolean => !isLevel(this.#feed, this.#cursor, chain);
      thread.ended.throwIfAborted();
      const wasBehind = isBehind();
      if (wasBehind) await this.#deliverBatch(thread, chain);
      // For a waiter the goal stands still, or a chain that outgrows the module would never let it go.
      while (earlierWaiters > 0 && isBehind()) await this.#deliverBatch(thread, chain);
      for (const waiter of this.#waiters.splice(0, earlierWaiters)) waiter.resolve();
      if (!wasBehind) await this.#idle(chain, thread.ended);
    }
  }

  async #start(): Promise<ModuleThread> {
    const reads = await this.#store.openReadLine();
    this.#stopping.signal.throwIfAborted();
    const { usedBytes } = this.#store.summary;
    const thread = new ModuleThread(this.#manifest, usedBytes, reads, this.#logger);
    this.#thread = thread;
    await thread.load().catch((error: unknown) => {
      throw new Error(`loading failed: ${messageOf(error)}`);
    });
    const { changes, failure } = await thread.init();
    if (failure !== undefined) throw new Error(`init failed: ${failure}`);
    await this.#store.commit(changes, { cursor: this.#cursor });
    return thread;
  }

  async #deliverBatch(thread: ModuleThread, chain: DurableChain): Promise<void> {
    thread.ended.throwIfAborted();
    const steps = await nextSteps(this.#feed, this.#cursor, chain, this.#batchBlocks);
    const events = steps.slice(0, this.#batchBlocks).map(({ event }) => event);
    const { completed, changes, failure } = await thread.deliver(events);
    const reached = steps[completed - 1];
    if (reached) {
      await this.#store.commit(changes, { cursor: reached.cursor });
      this.#failures = 0;
      this.#error = undefined;
    }
    if (failure === undefined) {
      // Sized by what the module gets through, so that a slow one causes few wasted reads.
      const keptUp = completed === events.length;
      this.#batchBlocks = keptUp ? Math.min(MAX_BATCH_BLOCKS, 2 * this.#batchBlocks) : completed;
      return;
    }
    // The calls before the failed one then commit on their own, even if it kills its thread.
    this.#batchBlocks = Math.max(1, thread.callIndex - completed);
    const event = events[thread.callIndex];
    throw new Error(`${event?.type} at slot ${event?.slot} failed: ${failure}`);
  }

  /** The only place that waits on the feed, so a busy or parked module asks for no fsync. */
  async #idle(chain: DurableChain, threadEnded: AbortSignal): Promise<void> {
    this.#idleAt = chain;
    try {
      await this.#feed.waitForChange(chain, threadEnded);
    } finally {
      this.#idleAt = undefined;
    }
  }

  async #park(): Promise<void> {
    const { name } = this.#manifest;
    await this.#store
      .commit(new Map(), { cursor: this.#store.summary.cursor, error: this.#error })
      .catch((error: unknown) => this.#logger.warn(`module ${name}: ${messageOf(error)}`));
    this.#state = "parked";
    const parked = new VerityError("MODULE_FAILED", `module ${name} is parked: ${this.#error}`);
    this.#logger.error(parked.message);
    this.#failWaiters(parked);
  }

  #failWaiters(error: VerityError): void {
    this.#finalError = error;
    for (const waiter of this.#waiters.splice(0)) waiter.reject(error);
  }
}
