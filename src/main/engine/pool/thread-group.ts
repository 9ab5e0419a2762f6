import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import type { Piscina } from "piscina";
import { abortError, deferred } from "../../../shared/async/promises.js";
import { MAX_TIMER_MS } from "../../../shared/constants.js";
import { asVerityError, VerityError } from "../../../shared/errors.js";
import { workerPath } from "../../../shared/installation.js";
import type {
  TaskKind,
  TaskReply,
  TaskRequest,
  WorkerSetup,
} from "../../../shared/tasks/messages.js";
import { createTaskRunner, type TaskRunner } from "../../../shared/tasks/runner.js";
import { terminateOnceLoaded } from "../../../shared/threads/terminate.js";

export interface ThreadGroupOptions {
  readonly setup: WorkerSetup;
  /** With none, tasks run on this thread. */
  readonly threads: number;
  readonly tasksPerThread: number;
  readonly taskTimeoutMs: number;
}

/** A small young generation keeps a worker's memory flat, since its garbage is short-lived. */
const YOUNG_HEAP_MB = 6;
/** What a new worker may take to load its code, on top of its first task. */
const START_MS = 20_000;
/** How long a task that is no longer wanted may go on. Waiting is cheaper than a new thread. */
const GRACE_MS = 1000;

/** Worker threads that are all replaced when a task crashes, times out or is abandoned. One that returns an error changes nothing. */
export class ThreadGroup {
  readonly #options: ThreadGroupOptions;
  readonly #inline: TaskRunner;
  #piscina: Piscina | undefined;
  /** Until it resolves, a worker that is being stopped may still use its slab. */
  #stopping: Promise<unknown> = Promise.resolve();
  #terminate: (() => Promise<unknown>) | undefined;
  #hasAnswered = false;
  #isClosed = false;

  constructor(options: ThreadGroupOptions) {
    this.#options = options;
    this.#inline = createTaskRunner(options.setup, { isInline: true });
  }

  /** Whether its threads are running and have loaded their code. */
  get isWarm(): boolean {
    return this.#hasAnswered;
  }

  /** The task is abandoned soon after `signal` aborts. */
  async run<Kind extends TaskKind>(
    request: TaskRequest<Kind>,
    signal?: AbortSignal,
  ): Promise<TaskReply<Kind>> {
    const { threads, taskTimeoutMs } = this.#options;
    const isStarting = request.kind === "start" || (threads > 0 && !this.#hasAnswered);
    const limitMs = Math.min(MAX_TIMER_MS, taskTimeoutMs + (isStarting ? START_MS : 0));
    // Without this pause an inline import would never let timers and sockets run.
    if (threads === 0) await setImmediate();
    if (this.#isClosed) throw new VerityError("CLOSED", "the database is closed");
    const givenUp = deferred<never>();
    const timeOut = (): void =>
      givenUp.reject(
        new VerityError(
          "WORKER_FAILED",
          `the ${request.kind} task gave no answer within ${limitMs} ms`,
        ),
      );
    const timers = [setTimeout(timeOut, limitMs)];
    const onAbort = (): unknown =>
      signal && timers.push(setTimeout(givenUp.reject, GRACE_MS, abortError(signal)));
    if (signal?.aborted) onAbort();
    signal?.addEventListener("abort", onAbort);
    const piscina = threads === 0 ? undefined : this.#threads();
    try {
      const reply = await Promise.race([
        piscina?.run(request) ?? this.#inline(request),
        givenUp.promise,
      ]);
      this.#hasAnswered = true;
      return reply;
    } catch (error) {
      await (piscina === this.#piscina ? this.#stop() : this.#stopping);
      throw asVerityError(error, "WORKER_FAILED", `a worker failed in the ${request.kind} task`);
    } finally {
      signal?.removeEventListener("abort", onAbort);
      for (const timer of timers) clearTimeout(timer);
    }
  }

  /** Has each running thread let go of the shared memory that it no longer uses. */
  async collectSharedMemory(): Promise<void> {
    // Piscina gives a task to an idle thread first, so each thread gets one of these.
    const request = { kind: "collectSharedMemory", input: null };
    await Promise.allSettled(this.#piscina?.threads.map(() => this.#piscina?.run(request)) ?? []);
  }

  async close(): Promise<void> {
    this.#isClosed = true;

    await this.#stop();
  }

  #stop(): Promise<unknown> {
    const stopped = Promise.allSettled([this.#stopping, this.#terminate?.()]);
    this.#piscina = this.#terminate = undefined;
    this.#hasAnswered = false;
    this.#stopping = stopped.then(() => undefined);
    return this.#stopping;
  }

  #threads(): Piscina {
    if (this.#piscina) return this.#piscina;
    const { setup, threads, tasksPerThread } = this.#options;
    // Loaded here, since a command that only reads starts no thread.
    const library: typeof import("piscina") = createRequire(import.meta.url)("piscina");
    // Each thread runs `shared/tasks/runner.ts`.
    const piscina = new library.Piscina({
      filename: workerPath("pool"),
      workerData: setup,
      minThreads: threads,
      maxThreads: threads,
      concurrentTasksPerWorker: tasksPerThread,
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_HEAP_MB },
      // Blocking between tasks would freeze a verifier's timers and promises.
      atomics: setup.verifierUrl === undefined ? "sync" : "disabled",
      recordTiming: false,
    });
    // A worker that dies while idle has no task to fail; the next task starts fresh ones.
    piscina.on("error", () => piscina === this.#piscina && void this.#stop());
    this.#piscina = piscina;
    // Piscina gives a task to an idle thread first, so each thread gets one of these.
    const starts = Array.from({ length: threads }, () =>
      piscina.run({ kind: "start", input: null }),
    );
    this.#terminate = terminateOnceLoaded(Promise.allSettled(starts), () => piscina.destroy());
    return piscina;
  }
}
