import { present } from "../../shared/errors.js";
import type { TaskKind, TaskReply, TaskRequest } from "../../shared/tasks/messages.js";
import { Crew, type CrewOptions } from "./crew.js";
import { type Priority, Turns } from "./turns.js";

/** A verification that takes longer may be hung, and no longer counts as one of the `workers`. */
const OVERDUE_MS = 1000;
/** How many of those are set aside at a time. Each holds a thread until its time limit. */
const MAX_OVERDUE = 4;

/**
 * Runs the embedding program's verifier. That may hang or crash, so each call has a thread to
 * itself, whose loss costs no other message.
 */
export class Verifiers {
  readonly count: number;
  readonly #turns: Turns;
  /** For blocks while no more can be set aside, as hung votes may then hold all the other turns. */
  readonly #spareTurns: Turns;
  readonly #crews: readonly Crew[];
  readonly #idle: Crew[];
  #overdue = 0;

  constructor(workers: number, options: Pick<CrewOptions, "setup" | "taskTimeoutMs">) {
    const each = { ...options, threads: Math.min(workers, 1), tasksPerThread: 1 };
    this.count = Math.max(workers, 1);
    this.#turns = new Turns(this.count);
    this.#spareTurns = new Turns(this.count);
    // A crew starts its thread at its first task, so the spare ones cost nothing until then.
    this.#crews = Array.from({ length: 2 * this.count + MAX_OVERDUE }, () => new Crew(each));
    this.#idle = [...this.#crews];
  }

  async run<Kind extends TaskKind>(
    request: TaskRequest<Kind>,
    priority: Priority,
    signal?: AbortSignal,
  ): Promise<TaskReply<Kind>> {
    const isJammed = this.#overdue >= MAX_OVERDUE;
    const turns = priority === "block" && isJammed ? this.#spareTurns : this.#turns;
    await turns.take(priority, signal);
    const crew = present(this.#idle.pop(), "an idle verifier");
    let isSetAside = false;
    const watch = setInterval(() => {
      if (isSetAside || this.#overdue >= MAX_OVERDUE) return;
      isSetAside = true;
      this.#overdue++;
      turns.release();
    }, OVERDUE_MS);
    try {
      return await crew.run(request, signal);
    } finally {
      clearInterval(watch);
      // One that was overdue may have lost its thread, so it is the last to be used again.
      if (isSetAside) {
        this.#idle.unshift(crew);
        this.#overdue--;
      } else {
        this.#idle.push(crew);
        turns.release();
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#crews.map((crew) => crew.close()));
  }
}
