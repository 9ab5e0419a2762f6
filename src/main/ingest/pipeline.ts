import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import { pMapIterable } from "p-map";
import { abortError, ignore, linkAbort } from "../../shared/async.js";
import { type BlockRef, refOf } from "../../shared/bytes.js";
import { MIB } from "../../shared/constants.js";
import {
  asVerityError,
  deserializeError,
  isDatabaseError,
  present,
  VerityError,
} from "../../shared/errors.js";
import { MAX_TURN_MS } from "../../shared/event-loop.js";
import { InFlight } from "../../shared/in-flight.js";
import { packDecodeTask } from "../../shared/tasks/decode.js";
import type { TaskInput, TaskKind, TaskResult } from "../../shared/tasks/messages.js";
import { readRecord } from "../../shared/tasks/slab-block-layout.js";
import type { Components } from "../chain/database-components.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import type { Commit } from "../chain/writes/commit-queue.js";
import type { Priority } from "../pool/priority-semaphore.js";
import { type CheckResult, checkRootsAndProofs } from "./check-roots-and-proofs.js";
import type { FilledSlab, ImportStop, SlabAllocator } from "./filled-slab.js";
import { type ImportOptions, type ImportProgress, NO_PROGRESS } from "./import-result.js";
import type { ReceivedChunk } from "./response-reader.js";
import { type StagedBlock, type TransitionDeps, TransitionStage } from "./transition-stage.js";

export interface PipelineDeps
  extends TransitionDeps,
    Pick<Components, "calls" | "pool" | "writer" | "events" | "metrics" | "slabs"> {
  readonly slabCount: number;
  readonly batchBytes: number;
}

export interface PipelineOptions extends ImportOptions {
  readonly priority: Priority;
  /** The verifier has passed these blocks already. */
  readonly isProven?: boolean;
  readonly onDecoded?: (block: BlockRef) => void;
}

/** What is committed, and why nothing after it is. */
export interface PipelineResult {
  readonly progress: ImportProgress;
  readonly stop: ImportStop | undefined;
}

/** The blocks of one slab, or the first of them, after their state transition. */
interface StagedBatch extends FilledSlab {
  readonly blocks: readonly StagedBlock[];
  /** No later batch uses the slab. */
  readonly endsSlab: boolean;
}

/** Limits the diffs, snapshots and rebuilt parent states of one batch, which can be far larger than its blocks. */
const MAX_RUN_STATE_BYTES = 2 * MIB;

/** Each holds the buffers that its chunks came in, so this bounds an import's share of those. */
const MAX_UNDECODED_SLABS = 2;

const ENDED = new VerityError("ABORTED", "the import has ended");

/** One import, whose stages overlap. Blocks before a failure are committed, and none after it. */
export class Pipeline {
  readonly #deps: PipelineDeps;
  readonly #options: PipelineOptions;
  readonly #transitions: TransitionStage;
  readonly #ended = new AbortController();
  /** Everything that may still touch a slab or the backend. */
  readonly #work = new InFlight("tasks");
  readonly #heldSlabs = new Set<Buffer>();
  readonly #heldChunks = new Set<ReceivedChunk>();
  #progress = NO_PROGRESS;
  #lastCommit: Commit | undefined;

  constructor(deps: PipelineDeps, options: PipelineOptions) {
    this.#deps = deps;
    this.#options = options;
    this.#transitions = new TransitionStage(deps);
    // The slabs and the workers bound its listeners.
    setMaxListeners(0, this.#ended.signal);
  }

  /** A failure of the input is returned as `stop`, and a failure of the database is thrown. */
  async run(
    fillSlabs: (allocator: SlabAllocator) => AsyncIterable<FilledSlab> | Iterable<FilledSlab>,
  ): Promise<PipelineResult> {
    const { slabCount, calls } = this.#deps;
    const { signal } = this.#ended;
    const unlinkAbort = linkAbort(this.#ended, this.#options.signal, calls.closing);
    const ahead = { concurrency: slabCount };
    let stop: ImportStop | undefined;
    try {
      const slabs = fillSlabs({
        signal,
        takeSlab: () => this.#takeSlab(),
        retain: (chunk) => this.#retainChunk(chunk),
      });
      const decoded = pMapIterable(slabs, (filled) => this.#decode(filled), {
        concurrency: MAX_UNDECODED_SLABS,
        backpressure: Math.max(MAX_UNDECODED_SLABS, slabCount),
      });
      stop = await this.#commitAll(
        pMapIterable(this.#transition(decoded), (run) => this.#checkRootsAndProofs(run), ahead),
      );
    } finally {
      unlinkAbort();
      this.#ended.abort(ENDED);
      await this.#work.drain();
      await this.#lastCommit?.copied.catch(ignore);
      for (const slab of this.#heldSlabs) this.#release(slab);
      for (const chunk of this.#heldChunks) this.#releaseChunk(chunk);
    }
    if (isDatabaseError(stop?.error)) throw stop?.error;
    await this.#lastCommit?.committed;
    return { progress: this.#progress, stop };
  }

  #takeSlab(): Promise<Buffer> {
    return this.#work.run(async () => {
      const slab = await this.#deps.slabs.acquire(this.#ended.signal);
      this.#heldSlabs.add(slab);
      return slab;
    });
  }

  #release(slab: Buffer): void {
    if (this.#heldSlabs.delete(slab)) this.#deps.slabs.release(slab);
  }

  #retainChunk(chunk: ReceivedChunk): void {
    if (this.#ended.signal.aborted) throw abortError(this.#ended.signal);
    chunk.buffer.retain();
    this.#heldChunks.add(chunk);
  }

  #releaseChunk(chunk: ReceivedChunk): void {
    if (this.#heldChunks.delete(chunk)) chunk.buffer.release();
  }

  #task<Kind extends TaskKind>(kind: Kind, input: TaskInput<Kind>): Promise<TaskResult<Kind>> {
    return this.#work.run(() =>
      this.#deps.pool.run(kind, input, this.#options.priority, this.#ended.signal),
    );
  }

  /** Decodes a slab on a worker. The result ends before the first bad chunk. */
  async #decode(filled: FilledSlab): Promise<FilledSlab> {
    const { slab, chunks } = filled;
    if (chunks.length === 0) return filled;
    const cut = (index: number, error: VerityError): FilledSlab => {
      const { byteOffset } = present(chunks[index], "the failed chunk");
      return { ...filled, chunks: chunks.slice(0, index), stop: { error, byteOffset } };
    };
    try {
      const failure = await this.#task("decode", packDecodeTask(slab, chunks));
      return failure ? cut(failure.index, deserializeError(failure.error)) : filled;
    } catch (error) {
      return cut(0, asVerityError(error, "WORKER_FAILED", "cannot decode"));
    } finally {
      for (const { received } of chunks) if (received) this.#releaseChunk(received);
    }
  }

  async *#transition(slabs: AsyncIterable<FilledSlab>): AsyncGenerator<StagedBatch> {
    for await (let filled of slabs) {
      for (;;) {
        // Yields between slabs, so that gossip is not delayed by several in a row.
        await setImmediate();
        const run = await this.#work.run(() => this.#stageBatch(filled));
        yield run;
        if (run.stop) return;
        if (run.chunks.length === filled.chunks.length) break;
        filled = { ...filled, chunks: filled.chunks.slice(run.chunks.length) };
      }
    }
  }

  /** Runs the transition on as many of the slab's blocks as one batch may hold. */
  async #stageBatch({ slab, chunks, stop }: FilledSlab): Promise<StagedBatch> {
    const { metrics } = this.#deps;
    const startedMs = performance.now();
    const blocks: StagedBlock[] = [];
    const partial = (stop?: ImportStop): StagedBatch => ({
      slab,
      blocks,
      chunks: chunks.slice(0, blocks.length),
      endsSlab: false,
      stop,
    });
    let stateBytes = 0;
    let transitions = 0;
    try {
      for (const { recordAt, byteOffset } of chunks) {
        if (this.#ended.signal.aborted)
          return partial({ error: abortError(this.#ended.signal), byteOffset });
        const isLate = blocks.length > 0 && performance.now() - startedMs >= MAX_TURN_MS;
        if (isLate || stateBytes >= MAX_RUN_STATE_BYTES) return partial();
        const block = readRecord(slab, recordAt);
        try {
          this.#options.onDecoded?.(block);
          const staging = this.#transitions.stage(block);
          const staged = staging instanceof Promise ? await staging : staging;
          blocks.push(staged);
          if (staged.kind === "rejected")
            return partial({ error: staged.error, byteOffset, block: refOf(block) });
          if (staged.kind !== "extension") continue;
          stateBytes += staged.diff.length + staged.snapshotBytes;
          // A parent that had to be rebuilt shares its history with no other state.
          if (staging instanceof Promise) stateBytes += staged.state.history.sizeBytes;
          transitions++;
        } catch (error) {
          if (!(error instanceof VerityError)) throw error;
          return partial({ error, byteOffset, block: refOf(block) });
        }
      }
      return { slab, blocks, chunks, endsSlab: true, stop };
    } finally {
      metrics.addStageTime("transition", performance.now() - startedMs);
      metrics.observeEach("transitionSeconds", transitions, performance.now() - startedMs);
    }
  }

  async #checkRootsAndProofs(run: StagedBatch): Promise<StagedBatch & CheckResult> {
    const verifies = this.#deps.pool.verifies && !this.#options.isProven;
    const verdict = await checkRootsAndProofs(run.blocks, {
      checkRoots: (task) => this.#task("checkRoots", task),
      verifyBlock: verifies ? (task) => this.#task("verifyBlock", task) : undefined,
    });
    return { ...run, ...verdict };
  }

  /** Does not wait for each commit, so that several batches share one write. */
  async #commitAll(
    runs: AsyncIterable<StagedBatch & CheckResult>,
  ): Promise<ImportStop | undefined> {
    const { signal } = this.#ended;
    const { writer, batchBytes } = this.#deps;
    // A failed commit must also end an import that is waiting for its source.
    const onFailure = (error: unknown): void => this.#ended.abort(error);
    let tally = NO_PROGRESS;
    for await (const run of runs) {
      let added = 0;
      do {
        if (added > 0) await setImmediate();
        const mustWait = this.#options.priority !== "block" && writer.openBytes >= batchBytes;
        if (mustWait) await writer.last.sealed;
        if (signal.aborted) return { error: abortError(signal), byteOffset: tally.bytes };
        if (run.passed.length === 0) break;
        const outcomes = writer.addBlocks(run.passed.slice(added));
        const progress = this.#count(run, added, outcomes, tally);
        this.#lastCommit = writer.last;
        writer.last.committed.then(() => this.#report(progress), onFailure);
        added += outcomes.length;
        tally = progress;
      } while (added < run.passed.length);

      const copied = this.#lastCommit?.copied ?? Promise.resolve();
      // After a failure, verifiers may still be reading the later blocks. `run` waits for them.
      if (run.endsSlab && !run.error)
        this.#work.run(() => copied.then(() => this.#release(run.slab))).catch(onFailure);

      const failed = run.blocks[run.passed.length]?.block;
      if (run.error)
        return { error: run.error, byteOffset: tally.bytes, block: failed && refOf(failed) };
      if (run.stop) return run.stop;
    }
    return undefined;
  }

  /** The progress once the writer has taken the batch's blocks from `first` on, one for each outcome. */
  #count(
    { passed, chunks }: StagedBatch & CheckResult,
    first: number,
    outcomes: readonly BlockOutcome[],
    before: ImportProgress,
  ): ImportProgress {
    const added = passed.slice(first, first + outcomes.length);
    const bytes = present(chunks[first + added.length - 1], "the block's chunk").byteEnd;
    const after = { ...before, bytes, last: refOf(present(added.at(-1), "a block").block) };
    for (const outcome of outcomes) after[outcome]++;
    for (const { block } of added) this.#transitions.forget(block.root);
    return after;
  }

  #report(progress: ImportProgress): void {
    const { onProgress } = this.#options;
    this.#progress = progress;
    if (onProgress) this.#deps.events.notify("progress", onProgress, progress);
  }
}
