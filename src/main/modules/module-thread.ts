import type { Remote } from "comlink";
import { CallClock } from "../../shared/modules/call-clock.js";
import { describeFailure } from "../../shared/modules/describe-failure.js";
import type {
  CallResults,
  EncodedEvent,
  Manifest,
  ModuleThreadApi,
  ModuleThreadData,
  ReadLine,
} from "../../shared/modules/messages.js";
import { Thread } from "../../shared/thread.js";
import type { Logger } from "../telemetry/logger.js";

/** Covers transpiling a large component on a busy machine. */
const LOAD_TIMEOUT_MS = 60_000;

/** One life of a module's code, under its time and memory limits. */
export class ModuleThread extends Thread<ModuleThreadApi> {
  readonly #clock: CallClock;
  readonly #callTimeoutMs: number;

  constructor(manifest: Manifest, usedBytes: number, reads: ReadLine, logger: Logger) {
    const clock = new CallClock();
    const workerData: ModuleThreadData = { manifest, usedBytes, reads, callClock: clock.memory };
    super("module-host.js", {
      workerData,
      transferList: [reads.port],
      resourceLimits: { maxOldGenerationSizeMb: manifest.maxMemoryMb },
      stdout: true,
      stderr: true,
    });
    this.#clock = clock;
    this.#callTimeoutMs = manifest.callTimeoutMs;
    const line = (output: Buffer): string => `module ${manifest.name}: ${output}`.trimEnd();
    this.worker.stdout.on("data", (output: Buffer) => logger.info(line(output)));
    this.worker.stderr.on("data", (output: Buffer) => logger.warn(line(output)));
  }

  /** The position in its batch of the call that ran last. */
  get callIndex(): number {
    return this.#clock.index;
  }

  load(): Promise<void> {
    return this.#within(LOAD_TIMEOUT_MS, (api) => api.load());
  }

  init(): Promise<CallResults> {
    return this.#run((api) => api.init());
  }

  deliver(events: readonly EncodedEvent[]): Promise<CallResults> {
    return this.#run((api) => api.deliver(events));
  }

  /** A thread that dies takes the writes of its whole batch with it. */
  #run(request: (api: Remote<ModuleThreadApi>) => Promise<CallResults>): Promise<CallResults> {
    return this.#within(this.#callTimeoutMs, request).catch(
      (error: unknown): CallResults => ({
        completed: 0,
        changes: new Map(),
        failure: error === this.ended.reason ? this.ended.reason.message : describeFailure(error),
      }),
    );
  }

  /** One timer, set for when the running call would be overdue, so a blocked module costs nothing. */
  async #within<T>(
    timeoutMs: number,
    request: (api: Remote<ModuleThreadApi>) => Promise<T>,
  ): Promise<T> {
    const check = (): void => {
      const leftMs = timeoutMs - this.#clock.elapsedMs;
      if (leftMs > 0) timer = setTimeout(check, leftMs);
      else void this.end(`timed out after ${timeoutMs} ms`);
    };
    this.#clock.start(0);
    let timer = setTimeout(check, timeoutMs);
    try {
      return await this.call(request);
    } finally {
      clearTimeout(timer);
    }
  }
}
