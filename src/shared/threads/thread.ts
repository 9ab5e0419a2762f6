import { once } from "node:events";
import { MessageChannel, Worker, type WorkerOptions } from "node:worker_threads";
import { type Remote, wrap } from "comlink";
import { VerityError } from "../errors.js";
import { workerPath } from "../installation.js";
import { describeFailure } from "./describe-failure.js";
import { endpointOf } from "./rpc.js";
import { terminateOnceLoaded } from "./terminate.js";

/** A worker behind Comlink, whose calls fail when it dies instead of waiting for ever. */
export class Thread<Api> {
  readonly worker: Worker;
  readonly #api: Remote<Api>;

  readonly #pendingCalls = new Set<(reason: unknown) => void>();
  readonly #ended = new AbortController();
  readonly #terminate: () => Promise<unknown>;

  constructor(name: string, options: WorkerOptions = {}) {
    // Calls have their own channel, because `parentPort` carries the message that the thread has loaded.
    const { port1, port2 } = new MessageChannel();
    this.worker = new Worker(workerPath(name), {
      ...options,
      execArgv: [],
      workerData: port2,
      transferList: [port2],
    });

    this.#api = wrap<Api>(endpointOf(port1));
    this.worker.on("error", (error) => this.#markEnded(describeFailure(error)));
    this.worker.on("exit", (status) => this.#markEnded(`its thread exited with status ${status}`));
    const loaded = Promise.race([once(this.worker, "message"), once(this.worker, "exit")]);
    this.#terminate = terminateOnceLoaded(loaded, () => this.worker.terminate());
  }

  /** Aborts, with the cause, when the thread ends. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** Not `abortable`, since adding a listener to a signal takes longer the more it has. */
  call<T>(request: (api: Remote<Api>) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.ended.throwIfAborted();
      this.#pendingCalls.add(reject);
      request(this.#api)
        .then(resolve, reject)
        .finally(() => this.#pendingCalls.delete(reject));
    });
  }

  async end(cause = "its thread was stopped"): Promise<void> {
    this.#markEnded(cause);
    await this.#terminate();
  }

  #markEnded(cause: string): void {
    this.#ended.abort(new VerityError("WORKER_FAILED", cause));
    for (const reject of this.#pendingCalls) reject(this.ended.reason);
    this.#pendingCalls.clear();
  }
}
