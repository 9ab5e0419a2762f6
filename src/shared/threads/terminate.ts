import { setTimeout as sleep } from "node:timers/promises";

/** A thread that has not loaded by then is taken to hang, as a user's verifier may. */
const MAX_LOAD_MS = 10_000;

/** Delays `terminate` until the thread has loaded, since ending it sooner can abort Node 24. */
export function terminateOnceLoaded(
  loaded: Promise<unknown>,
  terminate: () => Promise<unknown>,
): () => Promise<unknown> {
  const safe = Promise.race([Promise.allSettled([loaded]), sleep(MAX_LOAD_MS, 0, { ref: false })]);
  return () => safe.then(terminate);
}
