import { ignore } from "./async.js";
import { MAX_TIMER_MS } from "./constants.js";
import { type RetryOptions, retry } from "./retry.js";

interface SuperviseOptions extends Required<RetryOptions> {
  /** A run that lasts this long resets the backoff, as calling `markHealthy` does. */
  readonly healthyAfterMs?: number;
}

/** Restarts a thread, process or connection each time that `run` fails. Never rejects. */
export function supervise(
  run: (markHealthy: () => void) => Promise<never>,
  { healthyAfterMs = MAX_TIMER_MS, ...options }: SuperviseOptions,
): Promise<void> {
  const runOnce = (_: number, markHealthy: () => void): Promise<never> => {
    const timer = setTimeout(markHealthy, healthyAfterMs).unref();
    return run(markHealthy).finally(() => clearTimeout(timer));
  };
  // Each error has been given to `shouldRetry`, unless it came from stopping.
  return retry(runOnce, options).catch(ignore);
}
