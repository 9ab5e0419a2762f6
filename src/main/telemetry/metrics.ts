import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";

export type PipelineStage = "split" | "decode" | "transition" | "check" | "verify" | "write";

type Sample = number | Readonly<Record<string, number>>;

const SECONDS = exponentialBuckets(0.000_025, 4, 10);

/** One database's Prometheus metrics. Names that clients share start with `lean_`. */
export class Metrics {
  readonly registry = new Registry();

  readonly reorgs = this.counter("lean_fork_choice_reorgs_total", "Reorgs of the head");
  readonly validVotes = this.counter("lean_attestations_valid_total", "Gossip votes accepted");
  readonly invalidVotes = this.counter("lean_attestations_invalid_total", "Gossip votes refused");
  readonly #blocks = this.counter("verity_imported_blocks_total", "Blocks stored");
  readonly #bytes = this.counter("verity_imported_bytes_total", "SSZ bytes of the blocks stored");

  readonly reorgDepth = this.histogram(
    "lean_fork_choice_reorg_depth",
    "Blocks that left the canonical chain in a reorg",
    [1, 2, 3, 5, 7, 10, 20, 30, 50, 100],
  );
  readonly forkChoiceSeconds = this.histogram(
    "lean_fork_choice_block_processing_time_seconds",
    "Time to apply a block to fork choice",
  );
  readonly transitionSeconds = this.histogram(
    "lean_state_transition_time_seconds",
    "Time of a block's state transition, without its root check",
  );
  readonly #batchBlocks = this.histogram(
    "verity_batch_blocks",
    "Blocks in a write batch that has any",
    exponentialBuckets(1, 2, 12),
  );
  readonly fsyncSeconds = this.histogram("verity_fsync_seconds", "Time a commit waits for fsync");

  readonly #stageSeconds = new Counter({
    name: "verity_pipeline_stage_seconds_total",
    help: "Time spent in each pipeline stage, summed over threads",
    labelNames: ["stage"],
    registers: [this.registry],
  });

  addStageTime(stage: PipelineStage, elapsedMs: number): void {
    this.#stageSeconds.inc({ stage }, elapsedMs / 1000);
  }

  /** Blocks are timed in runs, so each block of a run counts as the run's mean. */
  observeEach(
    name: "forkChoiceSeconds" | "transitionSeconds",
    blocks: number,
    elapsedMs: number,
  ): void {
    for (let block = 0; block < blocks; block++) this[name].observe(elapsedMs / 1000 / blocks);
  }

  countBatch(blocks: number, bytes: number): void {
    if (blocks === 0) return;
    this.#blocks.inc(blocks);
    this.#bytes.inc(bytes);
    this.#batchBlocks.observe(blocks);
  }

  /** A gauge that is read at each scrape. With a `label`, `read` gives a value for each. */
  gauge(name: string, help: string, read: () => Sample | Promise<Sample>, label?: string): void {
    new Gauge({
      name,
      help,
      labelNames: label === undefined ? [] : [label],
      registers: [this.registry],
      async collect(): Promise<void> {
        const sample = await read();
        this.reset();
        if (typeof sample === "number") this.set(sample);
        else for (const [key, value] of Object.entries(sample)) this.labels(key).set(value);
      },
    });
  }

  counter(name: string, help: string): Counter {
    return new Counter({ name, help, registers: [this.registry] });
  }

  histogram(name: string, help: string, buckets = SECONDS): Histogram {
    return new Histogram({ name, help, buckets, registers: [this.registry] });
  }
}
