import { proxy, type Remote } from "comlink";
import type { Database } from "../../index.js";
import { abortable, ignore, untilAborted } from "../../shared/async/promises.js";
import { supervise } from "../../shared/async/retry.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { asVerityError, messageOf, VerityError } from "../../shared/errors.js";
import { RESTART, VOTE_BATCH_MS } from "../../shared/net/limits.js";
import type * as messages from "../../shared/net/messages.js";
import { Batcher } from "../../shared/threads/batcher.js";
import { transferCopy } from "../../shared/threads/rpc.js";
import { Thread } from "../../shared/threads/thread.js";
import { withPieces } from "../../shared/wire/byte-source.js";

type Api = messages.NetworkThreadApi;
/** `lost` says that the thread has died, and its connections with it. */
export type ThreadListener = messages.NetworkListener & { lost(): void };

/** How long peers get to hear that this node is leaving. */
const STOP_TIMEOUT_MS = 4000;
/** Only a Status is read in pieces. */
const newPiece = (): Uint8Array => new Uint8Array(new SharedArrayBuffer(8192));
/** Garbage is collected early, for most of it holds the buffers of native reads. */
const resourceLimits = { maxYoungGenerationSizeMb: 8 };

/** The main thread's handle on the network thread, which is restarted whenever it dies. */
export class NetworkThread {
  readonly #db: Database;
  readonly #closing = new AbortController();
  #thread: Thread<Api> | undefined;
  #supervising: Promise<void> | undefined;
  readonly #settings: messages.NodeSettings = { listed: [], offersRanges: false };
  #lastResponse = 0;
  readonly #debug = (what: unknown): void => this.#db.logger.debug(`network: ${messageOf(what)}`);

  constructor(db: Database) {
    this.#db = db;
  }

  async start(
    config: messages.NodeConfig,
    listener: ThreadListener,
  ): Promise<messages.NodeIdentity> {
    const identity = await this.#spawn(config, listener);
    const { signal } = this.#closing;
    // Peers know this node by its port, also if that was picked for it.
    const port = /\/udp\/\d+/.exec(identity.addresses[0] ?? "")?.[0] ?? "/udp/0";
    const listen = config.listen.replace("/udp/0/", `${port}/`);
    const run = async (): Promise<never> => {
      if (!this.#thread) await this.#spawn({ ...config, listen }, listener);
      return abortable(untilAborted(this.#running().ended), signal);
    };
    const shouldRetry = async (error: unknown): Promise<boolean> => {
      this.#db.logger.error(`the network thread failed, and is restarted: ${messageOf(error)}`);
      await this.#stop();
      listener.lost();
      return true;
    };
    this.#supervising = supervise(run, { ...RESTART, signal, shouldRetry });
    return identity;
  }

  /** Fails with `WORKER_FAILED` while the thread is being restarted. */
  async call<T>(request: (api: Remote<Api>) => Promise<T>): Promise<T> {
    return this.#running().call(request);
  }

  /** Makes a call without waiting for it. A failure is only logged. */
  notify(request: (api: Remote<Api>) => Promise<unknown>): void {
    this.call(request).catch(this.#debug);
  }

  /** Sends a request. The network thread writes the response straight into its reader's memory. */
  request(
    peer: string,
    kind: messages.RequestKind,
    request: Uint8Array,
    signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS),
  ): ReturnType<typeof withPieces> {
    const thread = this.#running();
    const id = ++this.#lastResponse;
    signal.throwIfAborted();
    // If one of these fails the thread is gone, which a read then says.
    thread.call((api) => api.request(id, peer, kind, transferCopy(request))).catch(ignore);
    const close = (): void => void thread.call((api) => api.closeResponse(id)).catch(ignore);
    signal.addEventListener("abort", close);
    const fail = async (error: unknown): Promise<never> => {
      // A thread that was told to end may write to a read's target until it has.
      if (thread.ended.aborted) await thread.end();
      throw signal.aborted ? signal.reason : error;
    };
    const readInto = (target: Uint8Array): Promise<number> =>
      thread.call((api) => api.readResponse(id, target)).catch(fail);
    return withPieces({ readInto, close }, newPiece);
  }

  setListed(peers: string[]): void {
    this.#settings.listed = peers;
    this.notify((api) => api.setListed(peers));
  }

  /** Peers expect the last 3,600 slots from a node that offers ranges, so it offers them only while it holds those. */
  updateRangeOffer(): void {
    const offersRanges = this.#db.serve.mayAdvertiseRanges();
    if (offersRanges === this.#settings.offersRanges) return;
    this.#settings.offersRanges = offersRanges;
    if (this.#thread) this.notify((api) => api.offerRanges(offersRanges));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#supervising;
    await this.#stop();
  }

  #running(): Thread<Api> {
    if (this.#closing.signal.aborted) throw new VerityError("CLOSED", "the network is closed");
    if (!this.#thread) throw new VerityError("WORKER_FAILED", "the network thread is starting");
    return this.#thread;
  }

  async #spawn(
    config: messages.NodeConfig,
    listener: ThreadListener,
  ): Promise<messages.NodeIdentity> {
    this.updateRangeOffer();
    const thread = new Thread<Api>("network", { resourceLimits });
    const answers = new Map<number, AsyncIterator<Uint8Array>>();
    const closeAnswer = async (id: number): Promise<void> => {
      const answer = answers.get(id);
      answers.delete(id);
      await answer?.return?.();
    };
    // The thread may read the buffers of its responses until it has exited.
    thread.worker.on("exit", () => void Promise.allSettled([...answers.keys()].map(closeAnswer)));
    const { receive, ...notices } = listener;
    const verdicts = new Batcher<messages.Verdict>(VOTE_BATCH_MS.verdicts, (batch) =>
      thread.call((api) => api.report(batch)).catch(this.#debug),
    );
    const validate = async ({ number, peer, kind, ssz }: messages.GossipMessage): Promise<void> => {
      const isAccepted = await receive(peer, kind, ssz).catch(this.#debug);
      verdicts.add({ number, isAccepted: isAccepted === true }, kind !== "attestation");
    };
    const host = proxy<Omit<messages.NetworkHost, symbol>>({
      ...notices,
      validate: (batch) => void batch.map(validate),
      connected: (...peer) => thread.ended.aborted || listener.connected(...peer),
      respond: (id, kind, request) =>
        void answers.set(id, this.#db.serve.shared[kind](request)[Symbol.asyncIterator]()),
      nextPiece: async (id) => (await answers.get(id)?.next())?.value,
      closeAnswer,
      debug: this.#debug,
    });
    // Peers may connect, and be asked for their Status, before `start` has returned.
    this.#thread = thread;
    try {
      return await thread.call((api) => api.start(config, this.#settings, host));
    } catch (error) {
      await this.#stop();
      throw asVerityError(error, "WORKER_FAILED", "cannot start the network");
    }
  }

  async #stop(): Promise<void> {
    const thread = this.#thread;
    this.#thread = undefined;
    if (!thread) return;
    const stopped = thread.call((api) => api.stop());
    await abortable(stopped, AbortSignal.timeout(STOP_TIMEOUT_MS)).catch(this.#debug);
    await thread.end();
  }
}
