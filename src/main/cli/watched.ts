import type { MaintenanceOptions } from "../../index.js";
import { withInterrupt } from "./interrupt.js";
import { ProgressBar } from "./progress-bar.js";

const PERCENT = 100;

/** Runs a long task with a progress bar, until it ends or Ctrl-C stops it. */
export function withProgressBar<T>(task: (options: MaintenanceOptions) => Promise<T>): Promise<T> {
  return withInterrupt((signal) => {
    const bar = new ProgressBar(PERCENT);
    return task({
      signal,
      onProgress: ({ step, done, total }) => bar.update((PERCENT * done) / total, step),
    }).finally(() => bar.stop());
  });
}
