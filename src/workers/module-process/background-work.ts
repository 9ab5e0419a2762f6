import { createHook } from "node:async_hooks";
import { pause } from "../../shared/retry.js";

/** The channel to the node, standard output and standard error. */
const OWN_PIPES = 3;
/** Work that `getActiveResourcesInfo` leaves out: unreferenced timers, compression, and cryptography. */
const UNLISTED_WORK = /^(Timeout|ZLIB|[A-Z0-9]+REQUEST)$/;

/** Tells whether the module's code may still be called back. */
export class BackgroundWork {
  /** Node holds each of these for as long as its work goes on. */
  readonly #unlisted = new Set<WeakRef<object>>();
  readonly #collected = new FinalizationRegistry<WeakRef<object>>((work) =>
    this.#unlisted.delete(work),
  );
  readonly #hook = createHook({
    init: (_id, type, _trigger, resource) => {
      if (type === "PROMISE" || !UNLISTED_WORK.test(type)) return;
      const work = new WeakRef(resource);
      this.#unlisted.add(work);
      this.#collected.register(resource, work);
    },
  });

  startWatching(): void {
    this.#hook.enable();
  }

  /** A wait that does not count as the module's work. */
  pause(ms: number): Promise<void> {
    this.#hook.disable();
    const paused = pause(ms);
    this.#hook.enable();
    return paused;
  }

  /** Finished work counts until it has been collected. */
  mayBeUnderWay(): boolean {
    const resources = process.getActiveResourcesInfo();
    if (resources.length > OWN_PIPES || resources.some((kind) => kind !== "PipeWrap")) return true;
    return this.#unlisted.size > 0;
  }
}
