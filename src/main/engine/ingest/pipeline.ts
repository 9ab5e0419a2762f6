// How a block gets from bytes to disk. Each stage has a file of its own:
//
//   1. fill-slabs        main     groups the chunks of the input by slab
//   2. decode-stage      workers  unpacks them into the slab, and hashes bodies and headers
//   3. transition-stage  main     runs the state transition, one block after another
//   4. check-stage       workers  checks each state root and each proof
//   5. commit-stage      main     hands the blocks to `ChainWriter`, in order
//
// The writer sends their proofs to a segment at once. `chain/writes/commit-queue.ts` then commits each
// group of blocks: a sync of the segment, one batch of rows, a sync of the log if one is due, and only
// then a snapshot for readers.
// `database/create-engine.ts` builds these parts, and joins them.
//
// The stages overlap. One that finds a bad block passes on the blocks before it, and a `stop` that
// says why and where. So those blocks are committed, and none after it is.
import { setMaxListeners } from "node:events";
import { pMapIterable } from "p-map";
import { InFlight } from "../../../shared/async/in-flight.js";
import { linkAbort, oneAtATime } from "../../../shared/async/promises.js";
import type { BlockRef } from "../../../shared/bytes.js";
import { isDatabaseError, VerityError } from "../../../shared/errors.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { ChainWriter } from "../chain/writes/chain-writer.js";
import { callListener } from "../events.js";
import type { Metrics } from "../metrics.js";
import type { Priority } from "../pool/priority-semaphore.js";
import type { SlabPool } from "../pool/slab-pool.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import { checkBatch } from "./check-stage.js";
import { CommitStage } from "./commit-stage.js";
import { decodeSlab, type RunTask } from "./decode-stage.js";
import type { FilledSlab, ImportStop, SlabAllocator } from "./fill-slabs.js";
import { ImportMemory } from "./import-memory.js";
import type { ImportOptions, ImportProgress } from "./import-result.js";
import { type TransitionChain, TransitionStage } from "./transition-stage.js";

export interface PipelineDeps {
  readonly pool: WorkerPool;
  readonly writer: ChainWriter;
  readonly chain: TransitionChain;
  readonly metrics: Metrics;
  readonly logger: Logger;
  /** Aborts when the database closes. */
  readonly closing: AbortSignal;
}

export interface PipelineOptions extends ImportOptions {
  readonly priority: Priority;
  readonly slabs: SlabPool;
  /** How many slabs may wait between two stages. */
  readonly slabsAhead: number;
  /** How long a commit may wait for the next slab to share it. */
  readonly commitDelayMs?: number | undefined;
  /** The verifier has passed these blocks already. */
  readonly isProven?: boolean;
  readonly onDecoded?: (block: BlockRef) => void;
  /** An archive may hold branches that part from the chain before the checkpoint. */
  readonly passesOverOldBranches?: boolean | undefined;
}

/** What is committed, and why nothing after it is. */
export interface PipelineResult {
  readonly progress: ImportProgress;
  readonly stop: ImportStop | undefined;
}

/** Stage 1, which depends on where the blocks come from. */
type FillSlabs = (allocator: SlabAllocator) => AsyncGenerator<FilledSlab>;

/** Each holds the buffers that its chunks came in, so this bounds an import's share of those. */
const MAX_UNDECODED_SLABS = 2;

const ENDED = new VerityError("ABORTED", "the import has ended");

export class Pipeline {
  readonly #deps: PipelineDeps;

  constructor(deps: PipelineDeps) {
    this.#deps = deps;
  }

  /** One import. Bad input, an abort and a worker's failure are returned as `stop`. An error of the database is thrown. */
  async run(fillSlabs: FillSlabs, options: PipelineOptions): Promise<PipelineResult> {
    const { pool, writer, chain, metrics, logger, closing } = this.#deps;
    const { priority, slabsAhead, onDecoded, onProgress, passesOverOldBranches = false } = options;
    const ended = new AbortController();
    const { signal } = ended;
    // The slabs and the workers bound its listeners.
    setMaxListeners(0, signal);
    const unlinkAbort = linkAbort(ended, options.signal, closing);

    const tasks = new InFlight("tasks");
    const runTask: RunTask = (kind, input) =>
      tasks.run(() => pool.run(kind, input, priority, signal));
    const memory = new ImportMemory(options.slabs, signal);
    const verifies = pool.verifies && !options.isProven;
    const transitions = new TransitionStage(chain, metrics, {
      signal,
      onDecoded,
      passesOverOldBranches,
    });
    const commits = new CommitStage(writer, {
      signal,
      isLive: priority === "block",
      delayMs: options.commitDelayMs ?? 0,
      onCommitted: (progress) =>
        onProgress && callListener(logger, "progress", onProgress, progress),
      // A failed commit must also end an import that is waiting for its source.
      onFailure: (error) => ended.abort(error),
    });

    let stop: ImportStop | undefined;
    try {
      const filled = oneAtATime(fillSlabs(memory));
      const decoded = pMapIterable(
        filled,
        (slab) => decodeSlab(slab, runTask).finally(() => memory.releaseChunks(slab)),
        {
          concurrency: MAX_UNDECODED_SLABS,
          backpressure: Math.max(MAX_UNDECODED_SLABS, slabsAhead),
        },
      );
      const staged = oneAtATime(transitions.run(decoded));
      const checked = pMapIterable(staged, (batch) => checkBatch(batch, runTask, verifies), {
        concurrency: slabsAhead,
      });
      for await (const batch of checked) {
        stop = await commits.add(batch);
        if (stop) break;
        transitions.forgetOldestBatch();
        if (batch.endsSlab) memory.releaseSlab(batch.slab, commits.copied);
      }
    } finally {
      unlinkAbort();
      ended.abort(ENDED);
      // A stage that ran ahead, or the writer, may still be using the import's memory.
      await transitions.drain();
      await tasks.drain();
      await commits.copied;
      await memory.releaseAll();
    }
    const progress = await commits.finish();
    if (isDatabaseError(stop?.error)) throw stop?.error;
    return { progress, stop };
  }
}
