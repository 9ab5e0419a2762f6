import { abortError } from "../../shared/async.js";

/** How far a long task has come. */
export interface MaintenanceProgress {
  /** The table in hand, or `blocks` while whole blocks are checked. */
  readonly step: string;
  /** Rows or blocks so far, over all steps. */
  readonly done: number;
  /** An estimate of what `done` will reach. */
  readonly total: number;
}

/** Watches and stops a long task. */
export interface MaintenanceOptions {
  /** Makes the task throw `ABORTED`, leaving nothing behind. */
  readonly signal?: AbortSignal;
  /** Called after each page of rows. */
  readonly onProgress?: (progress: MaintenanceProgress) => void;
}

/** Counts finished work, and throws once the task has been stopped. */
export type Advance = (step: string, count: number) => void;

export function trackProgress(total: number, { signal, onProgress }: MaintenanceOptions): Advance {
  let done = 0;
  return (step, count) => {
    if (signal?.aborted) throw abortError(signal);
    done += count;
    onProgress?.({ step, done, total: Math.max(done, total) });
  };
}
