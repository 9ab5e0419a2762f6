import { setTimeout as sleep } from "node:timers/promises";
import { MAX_TIMER_MS } from "../constants.js";
import { type ErrorCode, hasCode } from "../errors.js";
import { abortError, ignore } from "./promises.js";

/** Gives the milliseconds to wait after this many failures in a row. */
export type Backoff = (failures: number) => number;

export const exponentialBackoff =
  (firstMs: number, longestMs: number): Backoff =>
  (failures) =>
    Math.min(firstMs * 2 ** (failures - 1), longestMs);

/** Waits, or returns early once `signal` aborts. */
export const pause = (ms: number, signal?: AbortSignal): Promise<void> =>
  sleep(ms, undefined, { signal }).catch(ignore);

export interface RetryOptions {
  /** Without one, the next attempt starts at once. */
  readonly backoff?: Backoff;
  readonly signal?: AbortSignal;
  shouldRetry(error: unknown, failures: number): boolean | Promise<boolean>;
}

/** Repeats `attempt` until it succeeds. Throws its last error, or the reason of `signal`. */
export async function retry<T>(
  attempt: (failures: number, resetFailures: () => void) => T | Promise<T>,
  { backoff, signal, shouldRetry }: RetryOptions,
): Promise<T> {
  for (let failures = 0; ; ) {
    if (signal?.aborted) throw abortError(signal);
    try {
      return await attempt(failures, () => {
        failures = 0;
      });
    } catch (error) {
      if (signal?.aborted || !(await shouldRetry(error, ++failures))) throw error;
      const waitMs = backoff?.(failures);
      if (waitMs) await pause(waitMs, signal);
    }
  }
}

/** A `shouldRetry` that allows up to `attempts` attempts while they fail with this code. */
export const onCode =
  (code: ErrorCode, attempts: number): RetryOptions["shouldRetry"] =>
  (error, failures) =>
    hasCode(error, code) && failures < attempts;

interface SuperviseOptions extends Required<RetryOptions> {
  /** A run that lasts this long resets the backoff, as calling `markHealthy` does. */
  readonly healthyAfterMs?: number;
}

/** Restarts a thread, process or connection whenever `run` fails, until `shouldRetry` or `signal` says to stop. */
export async function supervise(
  run: (markHealthy: () => void) => Promise<never>,
  { healthyAfterMs = MAX_TIMER_MS, backoff, signal, shouldRetry }: SuperviseOptions,
): Promise<void> {
  const runOnce = (_: number, markHealthy: () => void): Promise<never> => {
    const timer = setTimeout(markHealthy, healthyAfterMs).unref();
    return run(markHealthy).finally(() => clearTimeout(timer));
  };
  let hasGivenUp = false;
  const decide: typeof shouldRetry = async (...failure) => {
    hasGivenUp = !(await shouldRetry(...failure));
    return !hasGivenUp;
  };
  await retry(runOnce, { backoff, signal, shouldRetry: decide }).catch((error: unknown) => {
    if (!hasGivenUp && !signal.aborted) throw error;
  });
}
