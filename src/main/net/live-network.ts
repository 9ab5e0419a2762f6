import { setMaxListeners } from "node:events";
import type { Database } from "../../index.js";
import { ignore } from "../../shared/async.js";
import { asBuffer } from "../../shared/bytes.js";
import { SLOT_MS } from "../../shared/constants.js";
import { messageOf } from "../../shared/errors.js";
import { pause } from "../../shared/net/backoff.js";
import type { MessageKind, NodeConfig, PeerEvent } from "../../shared/net/messages.js";
import { movedCopy } from "../../shared/net/moved-copy.js";
import { CatchUp } from "./catch-up.js";
import { Intake } from "./intake.js";
import { Link } from "./link.js";
import { NetworkMetrics } from "./metrics.js";
import type { NetworkOptions } from "./options.js";
import { PeerBook } from "./peer-book.js";
import { type NetworkStatus, problemOf, type Situation, syncStatusOf } from "./status.js";

/** Joins the network's parts on the main thread. `Network` documents its calls. */
export class LiveNetwork {
  peerId = "";
  addresses: readonly string[] = [];
  readonly #db: Database;
  readonly #config: NodeConfig;
  readonly #keepSignature: boolean;
  readonly #listed: ReadonlySet<string>;
  readonly #link: Link;
  readonly #book: PeerBook;
  readonly #catchUp: CatchUp;
  readonly #intake: Intake;
  readonly #metrics: NetworkMetrics;
  readonly #closing = new AbortController();
  #running: Promise<unknown> | undefined;
  #closed: Promise<void> | undefined;
  #lastLoss: string | undefined;

  constructor(
    db: Database,
    config: NodeConfig,
    { keepSignatures: keepSignature = true, trustGossip = false }: NetworkOptions,
  ) {
    this.#db = db;
    // The gossip queue bounds its listeners.
    setMaxListeners(0, this.#closing.signal);
    this.#config = config;
    this.#keepSignature = keepSignature;
    this.#listed = new Set(config.bootnodes.map(({ id }) => id));
    this.#metrics = new NetworkMetrics(config.subnets);
    this.#link = new Link(db.logger);
    this.#catchUp = new CatchUp(db, this.#link, !db.verifies && !trustGossip);
    this.#book = new PeerBook(db, this.#link, this.#listed, {
      reported: (head) => this.#intake.vouchFor(head),
      noted: (isFirst) => this.#catchUp.wake(isFirst),
    });
    this.#intake = new Intake({
      db,
      link: this.#link,
      book: this.#book,
      keepSignature,
      needsVouching: !db.verifies && !trustGossip,
      closing: this.#closing.signal,
      isFarBehind: () => (this.#catchUp.progress?.blocksPerSecond ?? 0) > 0 && this.#isSyncing(),
      onFetched: () => this.#metrics.fetched.inc(),
    });
  }

  async start(): Promise<void> {
    const identity = await this.#link.start(this.#config, {
      respond: (kind, request) => this.#db.serve.shared[kind](request),
      receive: async (peer, kind, ssz) => {
        const isAccepted = await this.#intake.receive(peer, kind, ssz);
        if (isAccepted) this.#metrics.gossip.inc({ kind });
        return isAccepted;
      },
      report: async (event) => this.#note(event),
      lost: () => {
        this.#metrics.restarts.inc();
        this.#book.clear();
      },
    });
    Object.assign(this, identity);
    const { signal } = this.#closing;
    const unlisten = this.#db.on("dropped", ({ kind, source, verdict, error }) => {
      if (verdict === "reject" && source !== undefined)
        this.#link.drop(source, `sent an invalid ${kind} (${error.code}: ${error.message})`);
    });
    signal.addEventListener("abort", unlisten);
    this.#running = Promise.all([
      this.#catchUp.run(this.#book.forSync, signal),
      this.#poll(signal),
    ]);
  }

  status(): NetworkStatus {
    const { progress } = this.#catchUp;
    const problem = progress?.blocksPerSecond ? undefined : problemOf(this.#situation());
    return { peers: this.#book.size, progress, problem };
  }

  syncStatus(): "idle" | "syncing" | "synced" {
    return syncStatusOf(this.#situation());
  }

  async publishBlock(ssz: Uint8Array): Promise<number> {
    await this.#db.importBlock(ssz, { wait: false });
    return this.#publish("block", ssz);
  }

  async publishAggregate(ssz: Uint8Array): Promise<number> {
    await this.#db.submitAggregate(ssz);
    return this.#publish("aggregate", ssz);
  }

  async publishAttestation(ssz: Uint8Array): Promise<number> {
    await this.#db.submitAttestation(ssz, { keepSignature: this.#keepSignature });
    const validator = Number(asBuffer(ssz).readBigUInt64LE());
    return this.#publish("attestation", ssz, validator % this.#config.subnets);
  }

  async metrics(): Promise<string> {
    // A thread that is being restarted has no peers.
    return this.#metrics.render((await this.#link.call((api) => api.peers()).catch(ignore)) ?? []);
  }

  close(): Promise<void> {
    this.#closing.abort();
    this.#closed ??= Promise.all([this.#running, this.#link.close()]).then(() =>
      this.#book.clear(),
    );
    return this.#closed;
  }

  #publish(kind: MessageKind, ssz: Uint8Array, subnet = 0): Promise<number> {
    return this.#link.call((api) => api.publish(kind, subnet, movedCopy(ssz)));
  }

  #isSyncing(): boolean {
    return this.syncStatus() === "syncing";
  }

  #situation(): Situation {
    return {
      db: this.#db,
      sources: this.#book.sources(),
      hasBootnodes: [...this.#listed].some((id) => id !== this.peerId),
      lastLoss: this.#lastLoss,
      lastSync: this.#catchUp.last,
    };
  }

  async #poll(signal: AbortSignal): Promise<void> {
    for (await pause(SLOT_MS, signal); !signal.aborted; await pause(SLOT_MS, signal)) {
      try {
        this.#db.checkHealth();
      } catch (error) {
        // Without its database a node has nothing to offer, and would keep the process alive.
        this.#db.logger.warn(`leaving the network: ${messageOf(error)}`);
        return void this.close();
      }
      this.#book.askAll();
      this.#intake.retry();
    }
  }

  #note(event: PeerEvent): void {
    const { peer } = event;
    const noteLoss = (reason: string): void => {
      if (this.#listed.has(peer)) this.#lastLoss = reason;
    };
    this.#metrics.count(event);
    this.#db.logger.debug(`peer ${peer}: ${event.type}`);
    if (event.type === "connected") this.#book.add(peer);
    else if (event.type === "dropped") {
      this.#db.logger.warn(`dropped peer ${peer}: ${event.message}`);
      noteLoss(`${peer} was dropped: ${event.message}`);
    } else if (event.type === "failed") {
      if (event.direction === "outbound") noteLoss(event.message);
    } else if (event.isGone) {
      this.#book.remove(peer);
      if (event.reason !== "local_close") noteLoss(`${peer} closed the connection or went silent`);
    }
  }
}
