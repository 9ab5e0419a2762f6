import { createHook } from "node:async_hooks";
import { pause } from "../../shared/retry.js";

/** One-off operations. Node holds each for as long as it goes on, and then lets it be collected. */
const REQUEST = /^(FSREQ\w+|GET\w+REQWRAP|QUERYWRAP|\w+CONNECTWRAP|ZLIB|[A-Z0-9]+REQUEST)$/;
/** How late a timer may fire. */
const TIMER_SLACK_MS = 100;

/** What is read of a timer or a handle. Node has no public way to ask whether a timer is over. */
interface Resource {
  hasRef?(): boolean | undefined;
  readonly _destroyed?: boolean;
  readonly _idleTimeout?: number;
}

interface Work<Owner> {
  readonly resource: WeakRef<Resource>;
  readonly owner: Owner | undefined;
  readonly startedMs: number;
}

function isUnderWay({ resource, startedMs }: Work<unknown>, deadlineMs: number): boolean {
  const found = resource.deref();
  if (!found || found._destroyed) return false;
  if (!found.hasRef || found.hasRef()) return true;
  // Of what keeps no process alive, only a timer that is about to fire is worth a wait.
  const dueMs = startedMs + (found._idleTimeout ?? Number.POSITIVE_INFINITY) + TIMER_SLACK_MS;
  return performance.now() < dueMs && dueMs < deadlineMs;
}

/** The timers and I/O by which the module's code may still be called, and who started each. */
export class BackgroundWork<Owner> {
  readonly #currentOwner: () => Owner | undefined;
  readonly #work = new Set<Work<Owner>>();
  readonly #collected = new FinalizationRegistry<Work<Owner>>((work) => this.#work.delete(work));
  readonly #hook = createHook({
    init: (_id, type, _trigger, resource) => {
      if (type === "PROMISE" || type === "Immediate") return;
      if ("hasRef" in resource || REQUEST.test(type)) this.#add(resource);
    },
  });

  constructor(currentOwner: () => Owner | undefined) {
    this.#currentOwner = currentOwner;
  }

  startWatching(): void {
    // Node opens these at their first use, which must not count as the module's work.
    void [process.stdout, process.stderr];
    this.#hook.enable();
  }

  /** A wait that does not count as the module's work. */
  pause(ms: number): Promise<void> {
    this.#hook.disable();
    const paused = pause(ms);
    this.#hook.enable();
    return paused;
  }

  /** Who has work under way, with `undefined` for the module's top level. Finished work counts until it is collected. */
  owners(deadlineMs: number): Set<Owner | undefined> {
    const underWay = [...this.#work].filter((work) => isUnderWay(work, deadlineMs));
    return new Set(underWay.map(({ owner }) => owner));
  }

  #add(resource: object): void {
    const owner = this.#currentOwner();
    const work = { resource: new WeakRef(resource), owner, startedMs: performance.now() };
    this.#work.add(work);
    this.#collected.register(resource, work);
  }
}
