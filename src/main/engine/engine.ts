import { setMaxListeners } from "node:events";
import { follow, InFlight, ignore } from "../../shared/async.js";
import { VerityError } from "../../shared/errors.js";
import { Chain } from "../chain/chain.js";
import { LiveBlocks } from "../gossip/live-blocks.js";
import type { ImportResult } from "../ingest/import-result.js";
import { Pipeline, type PipelineOptions } from "../ingest/pipeline.js";
import { type ByteSource, slabSize } from "../ingest/split.js";
import { ModuleHost } from "../modules/module-host.js";
import { SlabPool } from "../pool/slab-pool.js";
import { WorkerPool } from "../pool/worker-pool.js";
import { createResponder, type Responder } from "../serve/responder.js";
import { createSigningGuard, type SigningGuard } from "../signing/signing-guard.js";
import { FAMILIES } from "../store/schema.js";
import type { SyncPeer } from "../sync/range-request.js";
import { RangeSync } from "../sync/range-sync.js";
import type { SyncOptions, SyncResult } from "../sync/sync-result.js";
import { silentLogger } from "../telemetry/logger.js";
import { Metrics } from "../telemetry/metrics.js";
import {
  type OpenOptions,
  resolveTuning,
  resolveVerifierUrl,
  resolveWorkers,
  type Tuning,
} from "./options.js";
import { openStorage, type Storage, type StorageHooks } from "./storage.js";

/** How many calls of each kind may be in progress. One more is refused as `BUSY`. */
const CALL_LIMITS = {
  imports: 16,
  syncs: 4,
  blocks: 256,
  aggregates: 256,
  attestations: 8192,
  reservations: 8192,
  duties: 8192,
  "maintenance calls": 16,
} as const;

type CallKind = keyof typeof CALL_LIMITS;

/** An open database from the inside: its parts, the calls in progress, and the order of closing. */
export class Engine {
  readonly options: OpenOptions;
  readonly tuning: Tuning;
  readonly chain: Chain;
  readonly slabs: SlabPool;
  readonly live: LiveBlocks;
  readonly responder: Responder;
  readonly signing: SigningGuard;
  readonly modules: ModuleHost;
  readonly #calls = new Map<CallKind, InFlight>();
  readonly #closing = new AbortController();
  #closed: Promise<void> | undefined;

  private constructor(options: OpenOptions, tuning: Tuning, chain: Chain, storage: Storage) {
    this.options = options;
    this.tuning = tuning;
    this.chain = chain;
    this.slabs = new SlabPool(tuning.slabCount, slabSize(tuning));
    this.live = new LiveBlocks(chain, tuning.waitingPool);
    this.responder = createResponder(chain, options.serveAllProofs ?? false);
    this.signing = createSigningGuard({
      backend: storage.backend,
      stored: storage.watermarks,
      validatorCount: chain.origin.validatorCount,
      allowVolatile: options.allowVolatileSigning ?? false,
      currentSlot: () => chain.currentSlot(),
      writing: (write) => this.write("reservations", write),
    });
    this.modules = new ModuleHost({
      datadir: options.datadir,
      readOnly: options.readOnly ?? false,
      feed: chain.feed,
      logger: chain.services.logger,
    });
    // The call limits bound its listeners.
    setMaxListeners(0, this.#closing.signal);
  }

  static async open(options: OpenOptions, hooks: StorageHooks = {}): Promise<Engine> {
    const tuning = resolveTuning(options.tuning);
    const verifierUrl = resolveVerifierUrl(options.verifier);
    const workers = resolveWorkers(options.workers, verifierUrl !== undefined);
    const storage = await openStorage(options, tuning, hooks);
    const { backend, loaded } = storage;
    const metrics = new Metrics();
    const setup = { constants: loaded.origin.constants, verifierUrl };
    const pool = new WorkerPool(setup, { workers, taskTimeoutMs: tuning.taskTimeoutMs }, metrics);
    const { clock = Date.now, logger = silentLogger } = options;
    const chain = new Chain(loaded, { backend, pool, clock, logger, metrics }, tuning);
    const engine = new Engine(options, tuning, chain, storage);
    if (options.readOnly) return engine;
    try {
      await Promise.all([pool.start(), chain.writer.tick(chain.currentInterval(), false)]);
    } catch (error) {
      await engine.close().catch(ignore);
      throw error;
    }
    return engine;
  }

  /** Aborts when `close` is called. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Runs a call within its bound; `close` waits for it. */
  async call<T>(kind: CallKind, work: () => Promise<T>): Promise<T> {
    this.closing.throwIfAborted();
    const calls = this.#calls.get(kind) ?? new InFlight(kind, CALL_LIMITS[kind]);
    this.#calls.set(kind, calls);
    return calls.run(work);
  }

  write<T>(kind: CallKind, work: () => Promise<T>): Promise<T> {
    return this.call(kind, async () => {
      if (this.options.readOnly)
        throw new VerityError("READ_ONLY", "the database is open read-only");
      this.chain.writer.requireRunning();
      return work();
    });
  }

  importResponse(source: ByteSource, options: PipelineOptions): Promise<ImportResult> {
    return this.write("imports", () => this.#import(source, options));
  }

  syncFrom(peers: readonly SyncPeer[], options: SyncOptions): Promise<SyncResult> {
    return this.write("syncs", async () => {
      const stop = new AbortController();
      const sync = new RangeSync(
        this.chain,
        (source, each) => this.#import(source, each),
        options,
        stop.signal,
      );
      const unfollow = follow(stop, options.signal, this.closing);
      return sync.run(peers, options.backfill ?? false).finally(unfollow);
    });
  }

  readonly tableSizes = (): Promise<Record<string, number>> =>
    this.chain.committed.read(async () => {
      const sizes: Record<string, number> = {};
      for (const { name } of FAMILIES)
        sizes[name] = await this.chain.services.backend.sizeBytes(name);
      return sizes;
    });

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #import(source: ByteSource, options: PipelineOptions): Promise<ImportResult> {
    const { chain, slabs, closing } = this;
    const result = await new Pipeline({ ...this.tuning, chain, slabs, closing }, options).run(
      source,
    );
    await this.live.adopt();
    return { ...result, head: chain.committed.latest.status.head };
  }

  async #close(): Promise<void> {
    const { writer, committed, services } = this.chain;
    this.#closing.abort(new VerityError("CLOSED", "the database is closed"));
    const modulesClosed = this.modules.close();
    await Promise.allSettled([
      modulesClosed,
      ...[...this.#calls.values()].map((calls) => calls.drain()),
    ]);
    try {
      // A writer that has stopped has told its callers so already.
      if (!this.options.readOnly && !writer.hasStopped) await writer.sync();
    } finally {
      await writer.drain();
      await committed.close();
      await services.pool.close();
      await services.backend.close();
    }
  }
}
