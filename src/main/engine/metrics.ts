import { PACKAGE } from "../../shared/installation.js";
import { exponentialBuckets, MetricRegistry } from "../../shared/telemetry.js";

export type PipelineStage = "decode" | "transition" | "check" | "verify" | "write";

/** What one write batch adds to the counters. Counting in plain numbers spares a call for each block. */
export interface BatchCounts {
  blocks: number;
  bytes: number;
  slots: number;
  attestations: number;
  finalizations: number;
  /** Moves of the finalized checkpoint that were no advance. */
  finalityReversals: number;
}

export const noCounts = (): BatchCounts => ({
  blocks: 0,
  bytes: 0,
  slots: 0,
  attestations: 0,
  finalizations: 0,
  finalityReversals: 0,
});

/** The metrics of one database. Each feature adds its own to them. */
export class Metrics extends MetricRegistry {
  readonly reorgs = this.counter("lean_fork_choice_reorgs_total", "Reorgs of the head");
  readonly #slots = this.counter(
    "lean_state_transition_slots_processed_total",
    "Slots that the transitions of stored blocks went through, empty ones included",
  );
  readonly #attestations = this.counter(
    "lean_state_transition_attestations_processed_total",
    "Attestations in those transitions",
  );
  readonly #blocks = this.counter("verity_imported_blocks_total", "Blocks stored");
  readonly #bytes = this.counter("verity_imported_bytes_total", "SSZ bytes of the blocks stored");

  readonly reorgDepth = this.histogram(
    "lean_fork_choice_reorg_depth",
    "Blocks that left the canonical chain in a reorg",
    [1, 2, 3, 5, 7, 10, 20, 30, 50, 100],
  );
  readonly forkChoiceSeconds = this.histogramOfRuns(
    "lean_fork_choice_block_processing_time_seconds",
    "Time to apply a block to fork choice",
    [0.005, 0.01, 0.025, 0.05, 0.1, 1, 1.25, 1.5, 2, 4],
  );
  readonly transitionSeconds = this.histogramOfRuns(
    "lean_state_transition_time_seconds",
    "Time of a block's state transition, without its root check",
    [0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4],
  );
  readonly #batchBlocks = this.histogram(
    "verity_batch_blocks",
    "Blocks in a write batch that has any",
    exponentialBuckets(1, 2, 12),
  );
  readonly fsyncSeconds = this.histogram(
    "verity_fsync_seconds",
    "Time a commit waits for fsync",
    exponentialBuckets(0.000_025, 4, 10),
  );

  readonly #stageSeconds = this.counter(
    "verity_pipeline_stage_seconds_total",
    "Time spent in each pipeline stage, summed over threads",
    "stage",
  );
  readonly #finalizations = this.counter(
    "lean_finalizations_total",
    "Advances of the finalized checkpoint, and its moves in a reorg that were no advance",
    "result",
  );

  constructor() {
    super();
    const client = [[[PACKAGE.name, PACKAGE.version], 1]] as const;
    this.gauge(
      "lean_node_info",
      "The client, by which dashboards find the node",
      () => client,
      "name",
      "version",
    );
    const startedSeconds = Math.floor(Date.now() / 1000);
    this.gauge("lean_node_start_time_seconds", "When the database opened", () => startedSeconds);
    for (const result of ["success", "error"]) this.#finalizations.inc({ result }, 0);
  }

  addStageTime(stage: PipelineStage, elapsedMs: number): void {
    this.#stageSeconds.inc({ stage }, elapsedMs / 1000);
  }

  /** Blocks are timed in runs, so each block of a run counts as the run's mean. */
  observeEach(
    name: "forkChoiceSeconds" | "transitionSeconds",
    blocks: number,
    elapsedMs: number,
  ): void {
    if (blocks > 0) this[name](elapsedMs / 1000 / blocks, blocks);
  }

  countBatch(counts: BatchCounts): void {
    this.#finalizations.inc({ result: "success" }, counts.finalizations);
    this.#finalizations.inc({ result: "error" }, counts.finalityReversals);
    if (counts.blocks === 0) return;
    this.#blocks.inc(counts.blocks);
    this.#bytes.inc(counts.bytes);
    this.#slots.inc(counts.slots);
    this.#attestations.inc(counts.attestations);
    this.#batchBlocks.observe(counts.blocks);
  }
}
