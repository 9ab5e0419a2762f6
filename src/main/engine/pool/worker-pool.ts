import { deserializeError } from "../../../shared/errors.js";
import type {
  TaskInput,
  TaskKind,
  TaskReply,
  TaskRequest,
  TaskResult,
  WorkerSetup,
} from "../../../shared/tasks/messages.js";
import type { Metrics, PipelineStage } from "../metrics.js";
import { type Priority, PrioritySemaphore } from "./priority-semaphore.js";
import { ThreadGroup } from "./thread-group.js";
import { VerifierPool } from "./verifier-pool.js";

export interface PoolOptions {
  readonly workers: number;
  readonly taskTimeoutMs: number;
}

/** One task runs while the next waits in the worker's inbox, so it never idles on the main thread. */
const TASKS_PER_WORKER = 2;
/** Beside a verifier, decoding and hashing are a small part of the work. */
const VERIFIERS_PER_DECODING_THREAD = 16;

const STAGES: Partial<Record<TaskKind, PipelineStage>> = {
  decode: "decode",
  checkRoots: "check",
  verifyBlock: "verify",
  verifyVote: "verify",
};

/** Runs tasks on Piscina workers, or inline if there are none. Callers bound what they queue. */
export class WorkerPool {
  readonly verifies: boolean;
  readonly #metrics: Metrics;
  readonly #group: ThreadGroup;
  readonly #permits: PrioritySemaphore;
  readonly #verifiers: VerifierPool;

  constructor(setup: WorkerSetup, { workers, taskTimeoutMs }: PoolOptions, metrics: Metrics) {
    this.verifies = setup.verifierUrl !== undefined;
    const threads = this.verifies ? Math.ceil(workers / VERIFIERS_PER_DECODING_THREAD) : workers;
    this.#metrics = metrics;
    this.#group = new ThreadGroup({
      setup: { ...setup, verifierUrl: undefined },
      threads,
      tasksPerThread: TASKS_PER_WORKER,
      taskTimeoutMs,
    });
    this.#permits = new PrioritySemaphore(Math.max(1, threads * TASKS_PER_WORKER));
    this.#verifiers = new VerifierPool(workers, { setup, taskTimeoutMs });
  }

  /** Starts every worker now, so that a verifier that does not load is known at once. */
  async start(): Promise<void> {
    const request = { kind: "start", input: null } as const;
    const verifiers = Array.from({ length: this.verifies ? this.#verifiers.count : 0 }, () =>
      this.#verifiers.run(request, "block"),
    );
    for (const reply of await Promise.all([this.#group.run(request), ...verifiers]))
      this.#unwrap("start", reply);
  }

  /** A task that is still queued when `signal` aborts is dropped at once. */
  async run<Kind extends TaskKind>(
    kind: Kind,
    input: TaskInput<Kind>,
    priority: Priority,
    signal?: AbortSignal,
  ): Promise<TaskResult<Kind>> {
    const request = { kind, input };
    const reply =
      kind === "verifyBlock" || kind === "verifyVote"
        ? this.#verifiers.run(request, priority, signal)
        : this.#runEngineTask(request, priority, signal);
    return this.#unwrap(kind, await reply);
  }

  collectSharedMemory(): Promise<void> {
    return this.#group.collectSharedMemory();
  }

  async close(): Promise<void> {
    await Promise.all([this.#group.close(), this.#verifiers.close()]);
  }

  async #runEngineTask<Kind extends TaskKind>(
    request: TaskRequest<Kind>,
    priority: Priority,
    signal?: AbortSignal,
  ): Promise<TaskReply<Kind>> {
    await this.#permits.take(priority, signal);
    try {
      return await this.#group.run(request);
    } finally {
      this.#permits.release();
    }
  }

  #unwrap<Kind extends TaskKind>(kind: Kind, reply: TaskReply<Kind>): TaskResult<Kind> {
    if ("error" in reply) throw deserializeError(reply.error);
    const stage = STAGES[kind];
    if (stage) this.#metrics.addStageTime(stage, reply.elapsedMs);
    return reply.result;
  }
}
