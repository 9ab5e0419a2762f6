import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "./async.js";
import { BACKOFF_MS } from "./net/limits.js";

/** Waits, or returns early once `signal` aborts. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(ignore);
}

/** Runs `attempt` again each time it ends, after a wait that doubles while it keeps ending soon. */
export async function repeatWithBackoff(
  attempt: () => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  for (let waitMs = BACKOFF_MS.first; !signal.aborted; ) {
    const startedMs = performance.now();
    await attempt();
    if (performance.now() - startedMs > BACKOFF_MS.longest) waitMs = BACKOFF_MS.first;
    await pause(waitMs, signal);
    waitMs = Math.min(2 * waitMs, BACKOFF_MS.longest);
  }
}
