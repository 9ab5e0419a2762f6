import type { LimitFunction } from "p-limit";
import { ignore } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import type { Cursor } from "../../shared/module-store/cursor.js";
import type { Manifest, UndoMarks } from "../../shared/modules/messages.js";
import type { ChainFeed, DurableChain } from "../chain/feed.js";
import type { Logger } from "../telemetry/logger.js";
import { isAstray, NoWay, plotCourse } from "./course.js";
import { isLevel, nextSteps } from "./next-steps.js";
import type { ModuleLife, StoreThread } from "./store-thread.js";

/** More blocks a batch share one fsync and round trip; fewer keep main-thread pauses short. */
const MAX_BATCH_BLOCKS = 512;
const FIRST_BATCH_BLOCKS = 32;

export interface DeliveryParts {
  readonly manifest: Manifest;
  readonly store: StoreThread;
  readonly feed: ChainFeed;
  readonly logger: Logger;
  readonly genesisTime: number;
  /** Where the module stands until its store has a cursor. */
  readonly first: Cursor;
  /** One version's commit, or another's trial, at a time. */
  readonly turn: LimitFunction;
}

/** Takes one version of a module along the chain, in as many lives as that needs. */
export class Delivery {
  readonly parts: DeliveryParts;
  readonly #stopping = new AbortController();
  #life: Promise<ModuleLife> | undefined;
  #ending = Promise.resolve();
  #needsInit = true;
  #batchBlocks = FIRST_BATCH_BLOCKS;

  constructor(parts: DeliveryParts) {
    this.parts = parts;
  }

  get cursor(): Cursor {
    return this.parts.store.summary.cursor ?? this.parts.first;
  }

  get stopped(): AbortSignal {
    return this.#stopping.signal;
  }

  isLevel(chain: DurableChain): boolean {
    return isLevel(this.parts.feed, this.cursor, chain);
  }

  /** Why no way leads from the cursor to the head, if none does. */
  async obstacle(): Promise<NoWay | undefined> {
    const { feed } = this.parts;
    const { cursor } = this;
    // A copied store's cursor may be committed here and not yet durable, which looks like a reorg.
    if (feed.knows(cursor.block) && isAstray(feed, cursor, feed.durable().head)) await feed.sync();
    try {
      await plotCourse(this.parts, this.cursor, feed.durable().head);
      return undefined;
    } catch (error) {
      if (error instanceof NoWay) return error;
      throw error;
    }
  }

  /** Starts a process and loads the code, unless that is done. */
  async load(): Promise<ModuleLife> {
    this.stopped.throwIfAborted();
    if (this.#life) return this.#life;
    this.#life = this.parts.store.spawn(this.parts.manifest);
    const life = await this.#life;
    await life.load(this.parts.genesisTime).catch((error: unknown) => {
      throw new Error(`loading failed: ${messageOf(error)}`);
    });
    return life;
  }

  /** Runs `init` if it is due. */
  init(life: ModuleLife): Promise<void> {
    return this.#init(life, this.#inTurn);
  }

  /**
   * Loads and initialises this version while `old` goes on, and stops that one only if both work.
   * The old one's commits wait during `init`, so that `init` sees the store that it will change.
   */
  async takeOver(old: Delivery): Promise<void> {
    const life = await this.load();
    await this.parts.turn(async () => {
      const obstacle = await this.obstacle();
      if (!obstacle) await this.#init(life, (commit) => commit());
      else if (!(await old.obstacle())) throw obstacle;
      old.#stopping.abort();
    });
  }

  /** Makes one commit towards `chain`. `onProgress` hears of it, even if a later call then fails. */
  async advance(life: ModuleLife, chain: DurableChain, onProgress: () => void): Promise<void> {
    life.ended.throwIfAborted();
    const course = await plotCourse(this.parts, this.cursor, chain.head);
    if ("from" in course) return this.#deliver(life, course.from, chain, onProgress);
    this.#needsInit = await this.#inTurn(() => life.undo(course.undoBlocks));
    await this.init(life);
    onProgress();
  }

  async noteError(error: string): Promise<void> {
    await this.parts.turn(() =>
      this.stopped.aborted ? undefined : this.parts.store.noteError(error),
    );
  }

  /** Ends the present life, abandoning a running call. */
  endLife(): Promise<void> {
    const life = this.#life;
    this.#life = undefined;
    this.#needsInit = true;
    if (life) this.#ending = life.then((started) => started.end(), ignore);
    return this.#ending;
  }

  /** Nothing starts or commits after this, but a commit under way finishes. */
  stop(): Promise<void> {
    this.#stopping.abort();
    return this.endLife();
  }

  async #init(
    life: ModuleLife,
    inTurn: (commit: () => Promise<void>) => Promise<void>,
  ): Promise<void> {
    if (!this.#needsInit) return;
    const { cursor } = this;
    const { failure } = await life.run([{ type: "init", ...cursor.block }]);
    if (failure) throw new Error(`init failed: ${failure.cause}`);
    await inTurn(() => life.commit(cursor, this.#marked([{ hasInit: true }])));
    this.#needsInit = false;
  }

  async #deliver(
    life: ModuleLife,
    from: Cursor,
    chain: DurableChain,
    onProgress: () => void,
  ): Promise<void> {
    const { feed, logger, manifest } = this.parts;
    const steps = await nextSteps(feed, from, chain, this.#batchBlocks);
    const events = steps.slice(0, this.#batchBlocks).map(({ event }) => event);
    const { completed, failure } = await life.run(events);
    if (completed > 0 || !failure) {
      const cursorAfter = (calls: number): Cursor => steps[calls - 1]?.cursor ?? from;
      const marks = events
        .slice(0, completed)
        .map(({ type }, call) => (type === "block-applied" ? { before: cursorAfter(call) } : {}));
      const gap = from.skipped !== this.cursor.skipped && from.skipped;
      await this.#inTurn(() => life.commit(cursorAfter(completed), this.#marked(marks)));
      if (gap)
        logger.warn(`module ${manifest.name} skipped slots ${gap.fromSlot} to ${gap.toSlot}`);
      onProgress();
    }
    if (!failure) {
      // Sized by what the module gets through, so that a slow one causes few wasted reads.
      const keptUp = completed === events.length;
      this.#batchBlocks = keptUp ? Math.min(MAX_BATCH_BLOCKS, 2 * this.#batchBlocks) : completed;
      return;
    }
    // The calls before the failed one then commit on their own, even if it kills its process.
    this.#batchBlocks = Math.max(1, failure.call - completed);
    const event = events[failure.call];
    throw new Error(
      event ? `${event.type} at slot ${event.slot} failed: ${failure.cause}` : failure.cause,
    );
  }

  #marked(marks: UndoMarks): UndoMarks | undefined {
    return this.parts.manifest.reverts === "automatic" ? marks : undefined;
  }

  /** The version that waited for its turn may have been replaced meanwhile. */
  readonly #inTurn = <T>(commit: () => Promise<T>): Promise<T> =>
    this.parts.turn(() => {
      this.stopped.throwIfAborted();
      return commit();
    });
}
