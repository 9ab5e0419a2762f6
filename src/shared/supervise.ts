import { MAX_TIMER_MS } from "./constants.js";
import { type RetryOptions, retry } from "./retry.js";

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
