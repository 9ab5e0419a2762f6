import { present } from "../../../shared/errors.js";
import type { TaskKind, TaskReply, TaskRequest } from "../../../shared/tasks/messages.js";
import { type Priority, PrioritySemaphore } from "./priority-semaphore.js";
import { ThreadGroup, type ThreadGroupOptions } from "./thread-group.js";

/** A verification that takes longer may be hung, and no longer counts as one of the `workers`. */
const OVERDUE_MS = 1000;
/** How many overdue verifications may give up their permits and wait for their time-out. */
const MAX_OVERDUE = 4;
/** How many blocks of one sender are verified at a time. */
export const MAX_BLOCKS_PER_SENDER = 2;
/** One more thread than a single sender's blocks can occupy. */
const SPARE_THREADS = MAX_BLOCKS_PER_SENDER + 1;

/** Runs each call of the user's verifier on its own thread, so a hang or crash costs one message. */
export class VerifierPool {
  readonly count: number;
  readonly #permits: PrioritySemaphore;
  /** Permits for blocks, used when hung votes may hold all the others. */
  readonly #sparePermits: PrioritySemaphore;
  readonly #groups: readonly ThreadGroup[];
  readonly #idle: ThreadGroup[];
  #overdue = 0;

  constructor(workers: number, options: Pick<ThreadGroupOptions, "setup" | "taskTimeoutMs">) {
    const each = { ...options, threads: Math.min(workers, 1), tasksPerThread: 1 };
    this.count = Math.max(workers, 1);
    this.#permits = new PrioritySemaphore(this.count);
    this.#sparePermits = new PrioritySemaphore(SPARE_THREADS);
    // A group starts its thread at its first task, so the spare ones cost nothing until then.
    this.#groups = Array.from(
      { length: this.count + MAX_OVERDUE + SPARE_THREADS },
      () => new ThreadGroup(each),
    );
    this.#idle = [...this.#groups];
  }

  async run<Kind extends TaskKind>(
    request: TaskRequest<Kind>,
    priority: Priority,
    signal?: AbortSignal,
  ): Promise<TaskReply<Kind>> {
    const isAtOverdueLimit = this.#overdue >= MAX_OVERDUE;
    const queue = priority === "block" && isAtOverdueLimit ? this.#sparePermits : this.#permits;
    const permits = await queue.take(priority, signal);
    const group = present(this.#idle.pop(), "an idle verifier");
    let isOverdue = false;
    const markOverdue = (): void => {
      if (isOverdue || this.#overdue >= MAX_OVERDUE) return;
      isOverdue = true;
      if (++this.#overdue === MAX_OVERDUE) this.#permits.moveWaiters("block", this.#sparePermits);
      permits.release();
    };
    let watch: NodeJS.Timeout | undefined;
    try {
      // Loading the verifier may take long, and is no sign of a hang.
      if (request.kind !== "start") {
        if (!group.isWarm) await group.run({ kind: "start", input: null }, signal);
        watch = setInterval(markOverdue, OVERDUE_MS);
      }
      return await group.run(request, signal);
    } finally {
      clearInterval(watch);
      // A thread that has the verifier loaded is reused first.
      if (group.isWarm) this.#idle.push(group);
      else this.#idle.unshift(group);
      if (isOverdue) this.#overdue--;
      else permits.release();
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#groups.map((group) => group.close()));
  }
}
