import { createHook } from "node:async_hooks";
import { pause } from "../../../shared/async/retry.js";

/** One-off operations. Node holds each for as long as it goes on, and then lets it be collected. */
const REQUEST = /^(FSREQ\w+|GET\w+REQWRAP|QUERYWRAP|\w+CONNECTWRAP|ZLIB|[A-Z0-9]+REQUEST)$/;

/** What is read of a timer or a handle. Node has no public way to ask whether a timer is over. */
interface Resource {
  hasRef?(): boolean | undefined;
  readonly _destroyed?: boolean;
}

interface Work<Owner> {
  readonly resource: WeakRef<Resource>;
  readonly owner: Owner | undefined;
  /** Node's name for its kind, such as `Timeout` or `TCPWRAP`. */
  readonly type: string;
}

function isUnderWay({ resource, type }: Work<unknown>): boolean {
  const found = resource.deref();
  if (!found || found._destroyed) return false;
  // A timer fires whether or not it keeps the process alive. A connection that does not is idle.
  return type === "Timeout" || !found.hasRef || Boolean(found.hasRef());
}

/** The timers and I/O by which the module's code may still be called, and who started each. */
export class BackgroundWork<Owner> {
  readonly #currentOwner: () => Owner | undefined;
  readonly #work = new Set<Work<Owner>>();
  readonly #collected = new FinalizationRegistry<Work<Owner>>((work) => this.#work.delete(work));
  readonly #hook = createHook({
    init: (_id, type, _trigger, resource) => {
      // The host has immediates of its own between the calls.
      if (type === "PROMISE" || (type === "Immediate" && !this.#currentOwner())) return;
      if ("hasRef" in resource || REQUEST.test(type)) this.#add(type, resource);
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

  /** Work that the module's top level started has no owner. Finished I/O counts until it is collected. */
  underWay(): Work<Owner>[] {
    return [...this.#work].filter(isUnderWay);
  }

  #add(type: string, resource: object): void {
    const owner = this.#currentOwner();
    const work = { resource: new WeakRef(resource), owner, type };
    this.#work.add(work);
    this.#collected.register(resource, work);
  }
}
