import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import { Piscina } from "piscina";
import { MAX_TIMER_MS } from "../../shared/constants.js";
import { asVerityError, VerityError } from "../../shared/errors.js";
import type {
  TaskInput,
  TaskKind,
  TaskReply,
  TaskRequest,
  TaskResult,
  WorkerSetup,
} from "../../shared/tasks/messages.js";
import { createTaskRunner, type TaskRunner } from "../../shared/tasks/runner.js";
import type { Metrics, PipelineStage } from "../telemetry/metrics.js";

/** Work that someone is waiting for overtakes the backlog of an import. */
export type Priority = "block" | "aggregate" | "vote" | "background";

export interface PoolOptions {
  readonly workers: number;
  readonly taskTimeoutMs: number;
}

/** One task runs while the next waits in the worker's inbox, so it never idles on the main thread. */
const TASKS_PER_WORKER = 2;
/** A worker's garbage dies young; a small nursery keeps the process's memory flat. */
const WORKER_NURSERY_MB = 12;

/**
 * Keeps a worker from taking the core of the main thread that woke it. Only Linux applies this to
 * one thread; elsewhere it could slow the whole process.
 */
const WORKER_NICENESS = process.platform === "linux" ? 10 : 0;

/** What a new worker may take to load its code, on top of its first task. */
const START_MS = 20_000;

const STAGES: Partial<Record<TaskKind, PipelineStage>> = {
  decode: "decode",
  checkRoots: "check",
  verifyBlock: "verify",
  verifyVote: "verify",
};

/** Runs tasks on Piscina workers or, with none, on this thread. Callers bound what they queue. */
export class WorkerPool {
  readonly verifies: boolean;
  readonly #setup: WorkerSetup;
  readonly #options: PoolOptions;
  readonly #metrics: Metrics;
  readonly #inline: TaskRunner;
  readonly #waiting: Record<Priority, (() => void)[]> = {
    block: [],
    aggregate: [],
    vote: [],
    background: [],
  };
  #freeSlots: number;
  #piscina: Piscina | undefined;
  /** Until it resolves, a worker that was given up on may still touch its slab. */
  #stopping: Promise<void> = Promise.resolve();
  #hasAnswered = false;
  #closed = false;

  constructor(setup: WorkerSetup, options: PoolOptions, metrics: Metrics) {
    this.verifies = setup.verifierUrl !== undefined;
    this.#setup = setup;
    this.#options = options;
    this.#metrics = metrics;
    this.#inline = createTaskRunner(setup);
    this.#freeSlots = Math.max(1, options.workers * TASKS_PER_WORKER);
  }

  /** Starts every worker now, so that a verifier that does not load is known at once. */
  async start(): Promise<void> {
    const count = Math.max(1, this.#options.workers);
    await Promise.all(Array.from({ length: count }, () => this.run("start", null, "block")));
  }

  /** A task whose `signal` has aborted by its turn is not started. */
  async run<Kind extends TaskKind>(
    kind: Kind,
    input: TaskInput<Kind>,
    priority: Priority,
    signal?: AbortSignal,
  ): Promise<TaskResult<Kind>> {
    if (this.#freeSlots > 0) this.#freeSlots--;
    else await new Promise<void>((resolve) => this.#waiting[priority].push(resolve));
    try {
      if (this.#closed) throw new VerityError("CLOSED", "the database is closed");
      signal?.throwIfAborted();
      return this.#unwrap(kind, await this.#dispatch({ kind, input }));
    } finally {
      const next = Object.values(this.#waiting)
        .find((line) => line.length > 0)
        ?.shift();
      if (next) next();
      else this.#freeSlots++;
    }
  }

  /** For work too small to be worth the trip to a worker. */
  async runHere<Kind extends TaskKind>(
    kind: Kind,
    input: TaskInput<Kind>,
  ): Promise<TaskResult<Kind>> {
    return this.#unwrap(kind, await this.#inline({ kind, input }));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#stopWorkers();
  }

  async #dispatch<Kind extends TaskKind>(request: TaskRequest<Kind>): Promise<TaskReply<Kind>> {
    const { workers } = this.#options;
    const isStarting = request.kind === "start" || (workers > 0 && !this.#hasAnswered);
    const taskTimeoutMs = Math.min(
      MAX_TIMER_MS,
      this.#options.taskTimeoutMs + (isStarting ? START_MS : 0),
    );
    // Without this pause an inline import would never let timers and sockets run.
    if (workers === 0) await setImmediate();
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<never>((_, reject) => {
      const message = `the ${request.kind} task gave no answer within ${taskTimeoutMs} ms`;
      timer = setTimeout(() => reject(new VerityError("WORKER_FAILED", message)), taskTimeoutMs);
    });
    const piscina = workers === 0 ? undefined : this.#workers();
    try {
      const reply = piscina?.run(request);
      const answer = await Promise.race([reply ?? this.#inline(request), timeout]);
      this.#hasAnswered = true;
      return answer;
    } catch (error) {
      await (piscina === this.#piscina ? this.#stopWorkers() : this.#stopping);
      throw asVerityError(error, "WORKER_FAILED", `a worker failed in the ${request.kind} task`);
    } finally {
      clearTimeout(timer);
    }
  }

  #unwrap<Kind extends TaskKind>(kind: Kind, reply: TaskReply<Kind>): TaskResult<Kind> {
    if ("error" in reply) throw new VerityError(reply.error.code, reply.error.message);
    const stage = STAGES[kind];
    if (stage) this.#metrics.addStageTime(stage, reply.elapsedMs);
    return reply.result;
  }

  #workers(): Piscina {
    if (this.#piscina) return this.#piscina;
    const piscina = new Piscina({
      filename: createRequire(import.meta.url).resolve("#workers/ingest.js"),
      workerData: this.#setup,
      minThreads: this.#options.workers,
      maxThreads: this.#options.workers,
      concurrentTasksPerWorker: TASKS_PER_WORKER,
      resourceLimits: { maxYoungGenerationSizeMb: WORKER_NURSERY_MB },
      // Blocking between tasks would freeze a verifier's timers and promises.
      atomics: this.verifies ? "disabled" : "sync",
      // Gossip waits for a verifier, which must keep its share of a busy machine.
      niceIncrement: this.verifies ? 0 : WORKER_NICENESS,
      recordTiming: false,
    });
    // A worker that dies while idle has no task to fail; the next task starts a fresh pool.
    piscina.on("error", () => piscina === this.#piscina && void this.#stopWorkers());
    this.#piscina = piscina;
    return piscina;
  }

  #stopWorkers(): Promise<void> {
    const stopped = this.#piscina?.destroy();
    this.#piscina = undefined;
    this.#hasAnswered = false;
    this.#stopping = Promise.allSettled([this.#stopping, stopped]).then(() => undefined);
    return this.#stopping;
  }
}
