import { proxy, type Remote } from "comlink";
import type { Logger } from "../../index.js";
import { abortable, ignore, untilAborted } from "../../shared/async.js";
import { type DirectSource, withPieces } from "../../shared/byte-source.js";
import { asVerityError, messageOf, VerityError } from "../../shared/errors.js";
import { RESTART } from "../../shared/net/limits.js";
import type {
  NetworkHost,
  NetworkThreadApi,
  NodeConfig,
  NodeIdentity,
  RequestKind,
} from "../../shared/net/messages.js";
import { transferCopy } from "../../shared/net/transfer-copy.js";
import { supervise } from "../../shared/supervise.js";
import { Thread } from "../../shared/threads/thread.js";

/** What the rest of the node does for the network thread. */
export interface ThreadListener extends Pick<NetworkHost, "receive" | "admit" | "report"> {
  /** A piece must stay valid until the next is asked for. */
  respond(kind: RequestKind, request: Uint8Array): AsyncIterable<Uint8Array>;
  /** The thread has died, and its connections with it. */
  lost(): void;
}

/** How long peers get to hear that this node is leaving. */
const STOP_TIMEOUT_MS = 4000;
/** Only a Status is read in pieces. */
const PIECE_BYTES = 8192;
/** Garbage is collected early, for most of it holds the buffers of native reads. */
const YOUNG_HEAP_MB = 8;

/** The main thread's handle on the network thread, which is restarted whenever it dies. */
export class NetworkThread {
  readonly #logger: Logger;
  readonly #closing = new AbortController();
  #thread: Thread<NetworkThreadApi> | undefined;
  #supervising: Promise<void> | undefined;
  #listed: readonly string[] = [];
  #lastResponse = 0;
  readonly #logDebug = (what: unknown): void => this.#logger.debug(`network: ${messageOf(what)}`);

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  async start(config: NodeConfig, listener: ThreadListener): Promise<NodeIdentity> {
    const identity = await this.#spawn(config, listener);
    // Peers know this node by its port, also if that was picked for it.
    const port = /\/udp\/\d+/.exec(identity.addresses[0] ?? "")?.[0] ?? "/udp/0";
    const again = { ...config, listen: config.listen.replace("/udp/0/", `${port}/`) };
    this.#supervising = supervise(() => this.#run(again, listener), {
      ...RESTART,
      signal: this.#closing.signal,
      shouldRetry: (error) => this.#onDeath(error, listener),
    });
    return identity;
  }

  /** Fails with `WORKER_FAILED` while the thread is being restarted. */
  async call<T>(request: (api: Remote<NetworkThreadApi>) => Promise<T>): Promise<T> {
    return this.#running().call(request);
  }

  /** Sends a request. The network thread writes the response straight into its reader's memory. */
  request(
    peer: string,
    kind: RequestKind,
    request: Uint8Array,
    signal: AbortSignal,
  ): AsyncGenerator<Uint8Array> & DirectSource {
    const [thread, id] = [this.#running(), ++this.#lastResponse];
    signal.throwIfAborted();
    // If one of these fails the thread is gone, which a read then says.
    thread.call((api) => api.request(id, peer, kind, transferCopy(request))).catch(ignore);
    const close = (): void => void thread.call((api) => api.closeResponse(id)).catch(ignore);
    signal.addEventListener("abort", close);
    const readInto = (target: Uint8Array): Promise<number> =>
      thread
        .call((api) => api.readResponse(id, target))
        .catch(async (error: unknown) => {
          // A thread that was told to end may write to `target` until it has.
          if (thread.ended.aborted) await thread.end();
          throw signal.aborted ? signal.reason : error;
        });
    return withPieces(
      { readInto, close },
      () => new Uint8Array(new SharedArrayBuffer(PIECE_BYTES)),
    );
  }

  /** Makes a call without waiting for it. A failure is only logged. */
  notify(request: (api: Remote<NetworkThreadApi>) => Promise<unknown>): void {
    this.call(request).catch(this.#logDebug);
  }

  setListed(peers: readonly string[]): void {
    this.#listed = peers;
    this.notify((api) => api.setListed(peers));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#supervising;
    if (this.#thread) await this.#stop(this.#thread);
  }

  #running(): Thread<NetworkThreadApi> {
    if (this.#closing.signal.aborted) throw new VerityError("CLOSED", "the network is closed");
    if (!this.#thread) throw new VerityError("WORKER_FAILED", "the network thread is starting");
    return this.#thread;
  }

  async #spawn(config: NodeConfig, listener: ThreadListener): Promise<NodeIdentity> {
    const resourceLimits = { maxYoungGenerationSizeMb: YOUNG_HEAP_MB };
    const thread = new Thread<NetworkThreadApi>("network-thread.js", { resourceLimits });
    const answers = new Map<number, AsyncIterator<Uint8Array>>();
    const closeAnswer = async (id: number): Promise<void> => {
      await answers
        .get(id)
        ?.return?.()
        .finally(() => answers.delete(id));
    };
    // The thread may read the buffers of its responses until it has exited.
    thread.worker.on("exit", () => void Promise.allSettled([...answers.keys()].map(closeAnswer)));
    const host: NetworkHost = {
      ...listener,
      respond: async (id, kind, request) =>
        void answers.set(id, listener.respond(kind, request)[Symbol.asyncIterator]()),
      nextPiece: async (id) => (await answers.get(id)?.next())?.value,
      closeAnswer,
      report: async (event) => void (thread.ended.aborted || listener.report(event)),
      debug: async (message) => this.#logDebug(message),
    };
    // Peers may connect, and be asked for their Status, before `start` has returned.
    this.#thread = thread;
    try {
      return await thread.call((api) => api.start(config, this.#listed, proxy(host)));
    } catch (error) {
      this.#thread = undefined;
      await this.#stop(thread);
      throw asVerityError(error, "WORKER_FAILED", "cannot start the network");
    }
  }

  /** Fails once the thread has died or failed to start, or the network is closing. */
  async #run(config: NodeConfig, listener: ThreadListener): Promise<never> {
    if (!this.#thread) await this.#spawn(config, listener);
    return abortable(untilAborted(this.#running().ended), this.#closing.signal);
  }

  async #onDeath(error: unknown, listener: ThreadListener): Promise<boolean> {
    this.#logger.error(`the network thread failed, and is restarted: ${messageOf(error)}`);
    await this.#thread?.end();
    this.#thread = undefined;
    listener.lost();
    return true;
  }

  async #stop(thread: Thread<NetworkThreadApi>): Promise<void> {
    const stopped = thread.call((api) => api.stop());
    await abortable(stopped, AbortSignal.timeout(STOP_TIMEOUT_MS)).catch(this.#logDebug);
    await thread.end();
  }
}
