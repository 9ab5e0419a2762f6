import type { LimitFunction } from "p-limit";
import { abortable } from "../../shared/async/promises.js";
import { type BlockRef, refOf } from "../../shared/bytes.js";
import type { SlotTiming } from "../../shared/clock.js";
import { messageOf } from "../../shared/errors.js";
import type { Call, Manifest, UndoMarks } from "../../shared/modules/messages.js";
import type { Cursor } from "../../shared/modules/store/types.js";
import type { Logger } from "../../shared/telemetry.js";
import type { ChainFeed, DurableChain } from "../engine/chain/reads/chain-feed.js";
import { isCaughtUp, nextEvents } from "./next-events.js";
import {
  type Advance,
  firstCursor,
  isOnOtherBranch,
  isStartOpen,
  planNextAction,
  UnreachableHead,
} from "./plan-next-action.js";
import type { ModuleInstance, StoreThread } from "./store-thread.js";

/** More blocks a batch share one fsync and round trip; fewer keep main-thread pauses short. */
const MAX_BATCH_BLOCKS = 512;
const FIRST_BATCH_BLOCKS = 32;

export interface DeliveryDeps {
  readonly manifest: Manifest;
  readonly store: StoreThread;
  readonly feed: ChainFeed;
  readonly logger: Logger;
  readonly timing: SlotTiming;
  /** Lets only one version of the module commit or run `init` at a time. */
  readonly commitLock: LimitFunction;
}

/** A call that failed, and that would not be made again if a reorg moved `block`. */
export class FailedEvent extends Error {
  readonly block: BlockRef;
  /** Whether the call is due while `block` is canonical, or while it is not. */
  readonly needsCanonical: boolean;

  constructor(event: Call, cursor: Cursor, cause: string) {
    super(`${event.type}${event.type === "init" ? "" : ` at slot ${event.slot}`} failed: ${cause}`);
    this.block = event.type === "finalized" ? cursor.block : refOf(event);
    this.needsCanonical = event.type !== "block-reverted";
  }
}

/** Delivers chain events to one version of a module, across restarts of its process. */
export class EventDelivery {
  readonly deps: DeliveryDeps;
  readonly #stopping = new AbortController();
  #instance: Promise<ModuleInstance> | undefined;
  #ending: Promise<void> = Promise.resolve();
  /** Where the module stands until its store has a cursor. */
  #first: Cursor;
  #needsInit = true;
  #batchBlocks = FIRST_BATCH_BLOCKS;

  constructor(deps: DeliveryDeps) {
    this.deps = deps;
    this.#first = firstCursor(deps.feed, deps.manifest);
  }

  get cursor(): Cursor {
    return this.deps.store.summary.cursor ?? this.#first;
  }

  get stopped(): AbortSignal {
    return this.#stopping.signal;
  }

  isCaughtUp(chain: DurableChain): boolean {
    return isCaughtUp(this.cursor, chain);
  }

  /** Why the cursor cannot reach the head, if it cannot. */
  async blocker(): Promise<UnreachableHead | undefined> {
    const { feed } = this.deps;
    const { cursor } = this;
    // A copied store's cursor may be committed here and not yet durable, which looks like a reorg.
    if (feed.knows(cursor.block) && isOnOtherBranch(feed, cursor, feed.durable().head))
      await feed.sync();
    try {
      await planNextAction(this.deps, this.cursor, feed.durable().head);
      return undefined;
    } catch (error) {
      if (error instanceof UnreachableHead) return error;
      throw error;
    }
  }

  /** Whether a reorg has made the failed call unnecessary. */
  async isObsolete({ block, needsCanonical }: FailedEvent): Promise<boolean> {
    const { feed } = this.deps;
    const isCanonical = feed.ancestorAt(feed.committedHead(), block.slot).root === block.root;
    if (isCanonical === needsCanonical) return false;
    // A parked module asks for no fsync, so the reorg may not be durable yet.
    await feed.sync();
    return true;
  }

  /** Starts a process and loads the code, unless that is done. */
  async load(): Promise<ModuleInstance> {
    this.stopped.throwIfAborted();
    if (this.#instance) return this.#instance;
    this.#instance = this.deps.store.spawn(this.deps.manifest);
    const instance = await this.#instance;
    await instance.load(this.deps.timing).catch((error: unknown) => {
      throw new Error(`loading failed: ${messageOf(error)}`);
    });
    return instance;
  }

  /** Runs `init`, after undoing the blocks that a reorg has removed, on whose writes it could fail. */
  async start(instance: ModuleInstance): Promise<void> {
    if (!this.#needsInit) return;
    const { feed, manifest } = this.deps;
    while (isStartOpen(this.deps)) await abortable(feed.outlook.changed, instance.ended);
    if (manifest.start === "oldest") this.#first = firstCursor(feed, manifest);
    const action = await planNextAction(this.deps, this.cursor, feed.durable().head);
    if ("undoBlocks" in action) await this.#locked(() => instance.undo(action.undoBlocks));
    await this.#init(instance, this.#locked);
  }

  /** Loads this version and runs its `init` with commits paused, and stops `old` only if both work. */
  async takeOver(old: EventDelivery): Promise<void> {
    const instance = await this.load();
    await this.deps.commitLock(async () => {
      const blocker = await this.blocker();
      if (blocker && !(await old.blocker())) throw blocker;
      if (!blocker && !isStartOpen(this.deps)) await this.#init(instance, (commit) => commit());
      old.#stopping.abort();
    });
  }

  /** Makes one commit towards `chain`. `onProgress` is called for it, even if a later call then fails. */
  async advance(
    instance: ModuleInstance,
    chain: DurableChain,
    onProgress: () => void,
  ): Promise<void> {
    instance.ended.throwIfAborted();
    const { changed } = this.deps.feed.outlook;
    const action = await planNextAction(this.deps, this.cursor, chain.head);
    if ("waits" in action) return abortable(changed, instance.ended);
    if ("from" in action) return this.#deliver(instance, action, chain, onProgress);
    this.#needsInit = await this.#locked(() => instance.undo(action.undoBlocks));
    await this.#init(instance, this.#locked);
    onProgress();
  }

  async noteError(error: string): Promise<void> {
    await this.deps.commitLock(() =>
      this.stopped.aborted ? undefined : this.deps.store.noteError(error),
    );
  }

  /** Stops the module's process, even during a call. */
  stopInstance(): Promise<void> {
    const instance = this.#instance;
    this.#instance = undefined;
    this.#needsInit = true;
    if (instance)
      this.#ending = instance.then(
        (started) => started.end(),
        () => undefined,
      );
    return this.#ending;
  }

  /** Nothing starts or commits after this, but a commit under way finishes. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.stopInstance();
  }

  async #init(
    instance: ModuleInstance,
    locked: (commit: () => Promise<void>) => Promise<void>,
  ): Promise<void> {
    if (!this.#needsInit) return;
    const { cursor } = this;
    const call = { type: "init", ...cursor.block } as const;
    const { failure } = await instance.run([call]);
    if (failure) {
      // Only automatic undo changes the store before `init` runs.
      const error = new FailedEvent(call, cursor, failure.cause);
      throw this.deps.manifest.reverts === "automatic" ? error : new Error(error.message);
    }
    await locked(() => instance.commit(cursor, this.#marked([{ hasInit: true }])));
    this.#needsInit = false;
  }

  async #deliver(
    instance: ModuleInstance,
    { from, endSlot }: Advance,
    chain: DurableChain,
    onProgress: () => void,
  ): Promise<void> {
    const { feed, logger, manifest } = this.deps;
    const isAutomatic = manifest.reverts === "automatic";
    const steps = await nextEvents(feed, from, chain, {
      limit: this.#batchBlocks,
      endSlot,
      isAutomatic,
    });
    if (isAutomatic && steps[0]?.event.type === "block-reverted")
      logger.warn(
        `module ${manifest.name} must itself revert blocks that it applied in manual mode`,
      );
    const events = steps.slice(0, this.#batchBlocks).map(({ event }) => event);
    const { completed, failure } = await instance.run(events);
    if (completed > 0 || !failure) {
      const cursorAfter = (calls: number): Cursor => steps[calls - 1]?.cursor ?? from;
      const marks = events
        .slice(0, completed)
        .map(({ type }, call) => (type === "block-applied" ? { before: cursorAfter(call) } : {}));
      const gap = from.skipped !== this.cursor.skipped && from.skipped;
      await this.#locked(() => instance.commit(cursorAfter(completed), this.#marked(marks)));
      if (gap)
        logger.warn(`module ${manifest.name} skipped slots ${gap.fromSlot} to ${gap.toSlot}`);
      onProgress();
    }
    if (!failure) {
      // Sized by how many blocks the module handled last time, so that a slow one causes few wasted reads.
      const keptUp = completed === events.length;
      this.#batchBlocks = keptUp ? Math.min(MAX_BATCH_BLOCKS, 2 * this.#batchBlocks) : completed;
      return;
    }
    // The calls before the failed one then commit on their own, even if it kills its process.
    this.#batchBlocks = Math.max(1, failure.call - completed);
    const step = steps[failure.call];
    throw step ? new FailedEvent(step.event, step.cursor, failure.cause) : new Error(failure.cause);
  }

  #marked(marks: UndoMarks): UndoMarks | undefined {
    return this.deps.manifest.reverts === "automatic" ? marks : undefined;
  }

  /** Checks again under the lock, since this version may have been replaced while it waited. */
  readonly #locked = <T>(commit: () => Promise<T>): Promise<T> =>
    this.deps.commitLock(() => {
      this.stopped.throwIfAborted();
      return commit();
    });
}
