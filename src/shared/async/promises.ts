import { VerityError } from "../errors.js";

export interface Deferred<T> {
  readonly promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

export const ignore = (): void => {};

/** A promise settled from outside. It may reject with nobody waiting for it. */
export function deferred<T = void>(): Deferred<T> {
  let resolve: (value: T) => void = ignore;
  let reject: (error: unknown) => void = ignore;
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  promise.catch(ignore);
  return { promise, resolve, reject };
}

export function abortError(signal: AbortSignal): VerityError {
  const { reason } = signal;
  return reason instanceof VerityError ? reason : new VerityError("ABORTED", "stopped on request");
}

/** Stops waiting for `promise` when `signal` aborts, or `graceMs` later. The work behind it goes on. */
export function abortable<T>(
  promise: Promise<T>,
  signal: AbortSignal,
  { graceMs = 0 } = {},
): Promise<T> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const onAbort = (): void => {
      if (graceMs > 0) timer = setTimeout(reject, graceMs, abortError(signal));
      else reject(abortError(signal));
    };
    if (signal.aborted) onAbort();
    else signal.addEventListener("abort", onAbort, { once: true });
    Promise.resolve(promise)
      .then(resolve, reject)
      .finally(() => {
        clearTimeout(timer);
        signal.removeEventListener("abort", onAbort);
      });
  });
}

/** Rejects with the reason of `signal` once it aborts. */
export const untilAborted = (signal: AbortSignal): Promise<never> =>
  abortable(new Promise(ignore), signal);

/** Aborts `controller` along with any of `signals`, until the returned function is called. */
export function linkAbort(
  controller: AbortController,
  ...signals: (AbortSignal | undefined)[]
): () => void {
  const unlink = signals.map((signal) => {
    if (!signal) return ignore;
    const onAbort = (): void => controller.abort(abortError(signal));
    if (signal.aborted) onAbort();
    else signal.addEventListener("abort", onAbort, { once: true });
    return () => signal.removeEventListener("abort", onAbort);
  });
  return () => {
    for (const stop of unlink) stop();
  };
}

/** Runs a job, such as an fsync, one at a time. A run under way may have missed what a caller did, so callers share the next. */
export class SharedRun {
  readonly #job: () => Promise<void>;
  #running: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;

  constructor(job: () => Promise<void>) {
    this.#job = job;
  }

  /** Once a run has failed, all later ones do. */
  run(): Promise<void> {
    this.#queued ??= this.#running.then(() => {
      this.#queued = undefined;
      this.#running = this.#job();
      return this.#running;
    });
    return this.#queued;
  }

  async idle(): Promise<void> {
    await (this.#queued ?? this.#running).catch(ignore);
  }
}

/** The result of `work`. If that fails, `resource` is closed first. */
export async function closeOnFailure<T>(
  resource: { close(): unknown },
  work: Promise<T>,
): Promise<T> {
  try {
    return await work;
  } catch (error) {
    await resource.close();
    throw error;
  }
}

/**
 * Runs `work` on the items in order, `count` at a time. It throws the earliest item's failure, but
 * only once no work is under way, since that may be using what the caller then releases.
 */
export async function forEachAhead<T>(
  items: AsyncIterable<T> | Iterable<T>,
  count: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const running: Promise<void>[] = [];
  try {
    for await (const item of items) {
      const started = work(item);
      started.catch(ignore);
      if (running.push(started) >= count) await running.shift();
    }
    while (running.length > 0) await running.shift();
  } finally {
    await Promise.allSettled(running);
  }
}

/**
 * Holds back each `next` until the one before has settled. V8 links the waiting calls of a generator,
 * and one such call in its old generation keeps every later value alive until a full collection.
 */
export function oneAtATime<T>(generator: AsyncGenerator<T>): AsyncIterable<T> {
  let settled: Promise<void> = Promise.resolve();
  const inTurn = (call: () => Promise<IteratorResult<T>>): Promise<IteratorResult<T>> => {
    const result = settled.then(call);
    settled = result.then(ignore, ignore);
    return result;
  };
  return {
    [Symbol.asyncIterator]: () => ({
      next: () => inTurn(() => generator.next()),
      return: () => inTurn(() => generator.return(undefined)),
    }),
  };
}
