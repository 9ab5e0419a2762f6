import { type ChildProcess, fork } from "node:child_process";
import type { Duplex, Readable } from "node:stream";
import { type Remote, wrap } from "comlink";
import { abortable, deferred, ignore } from "../../../shared/async/promises.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import { workerPath } from "../../../shared/installation.js";
import {
  type LostCall,
  type Manifest,
  type ModuleProcessApi,
  type ModuleServices,
  type Notification,
  OUT_OF_MEMORY,
  PIPE_DESCRIPTOR,
} from "../../../shared/modules/messages.js";
import { processEndpoint } from "../../../shared/threads/rpc.js";
import { CallTimer } from "./call-timer.js";
import { type ReadHandler, servePipe } from "./pipe-server.js";

/** Extra time for handing over a batch's writes, which does not count against the module. */
const RETURN_TIMEOUT_MS = 60_000;
/** How long to wait for a process's last output, in case its own child keeps the pipes open. */
const LAST_OUTPUT_MS = 1000;

/** In NODE_OPTIONS, some of these would win over the module's own limit. */
const HEAP_FLAGS = /--max[-_](old[-_]space|semi[-_]space|heap)[-_]size\S*(\s+\d+)?/g;

interface ProcessHost extends Pick<ModuleServices, "log"> {
  readonly answer: ReadHandler;
}

/** A process for a module's code, under its time and memory limits. */
export class ModuleProcess {
  /** The position in its batch of the call that began last. */
  call = 0;
  lostCall: LostCall | undefined;
  /** Resolves with the cause. */
  readonly death: Promise<string>;
  readonly #child: ChildProcess;
  readonly #api: Remote<ModuleProcessApi>;
  readonly #instance = new AbortController();
  #cause: string | undefined;
  #timer: CallTimer | undefined;

  constructor({ maxMemoryMb }: Manifest, host: ProcessHost) {
    const child = fork(workerPath("module-process"), {
      // `LateUseGuard` collects garbage to see whether a store is still held.
      execArgv: ["--expose-gc", `--max-old-space-size=${maxMemoryMb}`],
      env: { ...process.env, NODE_OPTIONS: process.env.NODE_OPTIONS?.replace(HEAP_FLAGS, "") },
      stdio: ["ignore", "pipe", "pipe", "ipc", "pipe"],
      serialization: "advanced",
      // Out of the reach of the terminal's Ctrl-C. On Windows this would let it outlive the node.
      detached: process.platform !== "win32",
    });
    this.#child = child;
    this.#api = wrap(
      processEndpoint(child, (message) => child.connected && child.send(message, ignore)),
    );
    this.death = this.#awaitDeath();
    // The system had no process or descriptor to give, which `death` reports.
    if (child.pid === undefined) return;
    const relay = async (output: Readable | null, level: "info" | "warn"): Promise<void> => {
      for await (const text of output?.setEncoding("utf8") ?? []) {
        if (text.includes(OUT_OF_MEMORY) && level === "warn") {
          this.#cause ??= `it reached its memory limit (max_memory_mb = ${maxMemoryMb})`;
        }
        // Awaited, so that a module that prints without end fills only its own memory.
        await host.log(level, text);
      }
    };
    relay(child.stdout, "info").catch(ignore);
    relay(child.stderr, "warn").catch(ignore);
    servePipe(
      child.stdio[PIPE_DESCRIPTOR] as Duplex,
      (notification) => this.#onNotification(notification),
      (request) => {
        const answer = host.answer(request);
        // A state waits for a worker behind the chain's own tasks.
        if (request.type === "state") this.#timer?.pauseFor(Promise.resolve(answer));
        return answer;
      },
    );
  }

  /** Kills the process if the request, or any one call of it, takes longer than `timeoutMs`. */
  async within<T>(
    timeoutMs: number,
    request: (api: Remote<ModuleProcessApi>) => Promise<T>,
  ): Promise<T> {
    this.call = 0;
    this.#timer = new CallTimer(timeoutMs, () => this.end(`timed out after ${timeoutMs} ms`));
    try {
      return await abortable(request(this.#api), this.#instance.signal);
    } finally {
      this.#timer.stop();
    }
  }

  async end(cause: string): Promise<void> {
    this.#cause ??= cause;
    this.#child.kill("SIGKILL");
    await this.death;
  }

  #onNotification(notification: Notification): void {
    if (notification.type === "dying") {
      this.#cause ??= notification.cause;
      this.lostCall ??= notification.lostCall;
    } else if (notification.type === "returning") this.#timer?.restart(RETURN_TIMEOUT_MS);
    else {
      this.call = notification.call;
      this.#timer?.restart();
    }
  }

  async #awaitDeath(): Promise<string> {
    const gone = deferred<string>();
    const describe = (status: number | null, signal: string | null): string =>
      `its process ${signal ? `was ended by ${signal}` : `exited with status ${status}`}`;
    this.#child
      .on("error", (error) => gone.resolve(`its process failed: ${messageOf(error)}`))
      .on("close", (...end) => gone.resolve(describe(...end)))
      .on("exit", (...end) => setTimeout(gone.resolve, LAST_OUTPUT_MS, describe(...end)).unref());
    const end = await gone.promise;
    const cause = this.#cause ?? end;
    this.#instance.abort(new VerityError("WORKER_FAILED", cause));
    return cause;
  }
}
