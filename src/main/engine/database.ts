import { follow } from "../../shared/async.js";
import type { BlockRef, Root } from "../../shared/bytes.js";
import type { AttestationData, SignedAggregatedAttestation } from "../../shared/ssz/types.js";
import type { BlockDraft } from "../../shared/transition/trial.js";
import type { ChainEvents } from "../chain/events.js";
import type { ChainReader, ChainView } from "../chain/reads/view.js";
import {
  attestationData,
  proposalHead,
  type TrialResult,
  tick,
  tryBlock,
} from "../duties/duties.js";
import type { SignatureGroup } from "../fork-choice/vote-pools.js";
import type { BlockResult } from "../gossip/live-blocks.js";
import { receiveAggregate, receiveAttestation } from "../gossip/votes.js";
import type { ImportOptions, ImportResult } from "../ingest/import-result.js";
import type { ByteSource } from "../ingest/split.js";
import { type BackupResult, backUp } from "../maintenance/backup.js";
import type { MaintenanceOptions } from "../maintenance/task.js";
import { type VerifyResult, verify } from "../maintenance/verify.js";
import type { Modules } from "../modules/modules.js";
import type { Responder } from "../serve/responder.js";
import type { SigningGuard } from "../signing/signing-guard.js";
import type { Identity } from "../store/identity.js";
import { FAMILIES, tables } from "../store/schema.js";
import type { SyncPeer } from "../sync/range-request.js";
import type { SyncOptions, SyncResult } from "../sync/sync-result.js";
import { Engine } from "./engine.js";
import { registerGauges } from "./gauges.js";
import type { OpenOptions } from "./options.js";

/** An open database. A call that changes it resolves once the change is committed. */
export interface Database extends ChainReader {
  /** The chain and the storage format that the database belongs to. */
  readonly identity: Identity;
  /** In Unix seconds. */
  readonly genesisTime: number;
  /** The size of the registry, which never changes. */
  readonly validatorCount: number;
  /** Answers the requests of peers. */
  readonly serve: Responder;
  /** The signing watermarks. */
  readonly signing: SigningGuard;
  /** The plug-ins that follow the chain. */
  readonly modules: Modules;
  /** @internal */
  readonly engine: Engine;

  /**
   * Imports a BlocksByRange response. Bad input does not throw: it ends the import, and the
   * result's `failure` says where and why. Importing the same bytes again resumes.
   */
  importResponse(source: ByteSource, options?: ImportOptions): Promise<ImportResult>;
  /**
   * Imports the SSZ of one `SignedBlock`, which must not change until this resolves. A bad block
   * throws the protocol's reason. One whose parent is unknown waits for it, unless `wait` is false.
   */
  importBlock(ssz: Uint8Array, options?: { readonly wait?: boolean }): Promise<BlockResult>;
  /** The roots that waiting blocks miss: what to ask peers for. */
  missingRoots(): Root[];
  /** Catches up with peers by BlocksByRange. */
  syncFrom(peers: readonly SyncPeer[], options?: SyncOptions): Promise<SyncResult>;

  /** Checks the SSZ of a `SignedAggregatedAttestation`, pools it, and adds its pending votes. */
  submitAggregate(ssz: Uint8Array): Promise<void>;
  /** Checks the SSZ of a `SignedAttestation` and, unless `keepSignature` is false, pools it. */
  submitAttestation(ssz: Uint8Array, options?: { readonly keepSignature?: boolean }): Promise<void>;
  /** Empties the signature pool, for an aggregator. */
  drainSignatures(): SignatureGroup[];
  /** The pooled aggregates, oldest first, for a block builder. Do not change them. */
  aggregates(stage: "pending" | "known"): readonly SignedAggregatedAttestation[];

  /** The slot by the clock, whether or not ticks have been run. */
  currentSlot(): number;
  /** The interval by the clock: five to a slot. */
  currentInterval(): number;
  /** Advances fork choice to `interval`, by default the clock's, and at most a slot beyond that. */
  tick(options?: { readonly interval?: number; readonly hasProposal?: boolean }): Promise<void>;
  /** What a validator attests to at `slot`. */
  attestationData(slot: number): Promise<AttestationData>;
  /** Ticks to the start of `slot`, accepts the pending votes, and returns the block to build on. */
  proposalHead(slot: number): Promise<BlockRef>;
  /** Runs the transition of an unsigned block and writes nothing. Throws the protocol's reason. */
  tryBlock(draft: BlockDraft): Promise<TrialResult>;

  /** A view of the newest commit. Close it when done. */
  openView(): ChainView;
  /** Adds a listener, and returns the function that removes it. */
  on<Name extends keyof ChainEvents>(
    name: Name,
    listener: (detail: ChainEvents[Name]) => unknown,
  ): () => void;

  /** Makes every commit so far survive a power cut. Those that move finality do so anyway. */
  flush(): Promise<void>;
  /** Returns the disk space of expired proofs now, which otherwise happens every 1,024 slots. */
  prune(): Promise<void>;
  /** Compacts every table. */
  compact(): Promise<void>;
  /**
   * Checks every row of the newest commit, and each proof if there is a verifier. The first fault
   * throws `DATABASE_CORRUPT` with its table and key. Imports may go on meanwhile.
   */
  verify(options?: MaintenanceOptions): Promise<VerifyResult>;
  /**
   * Makes a new or empty directory a datadir with a consistent copy, module stores included.
   * Imports may go on meanwhile. Restoring a copy rolls the signing watermarks back.
   */
  backup(directory: string, options?: MaintenanceOptions): Promise<BackupResult>;
  /** The estimated bytes of each table, by name. */
  tableSizes(): Promise<Record<string, number>>;
  /** The metrics, in Prometheus's text format. */
  metrics(): Promise<string>;
  /** Stops imports after the commit in hand, syncs, and releases all threads and files. */
  close(): Promise<void>;
}

/** Runs a long task that `close` stops, as the caller's signal does. */
function maintain<T>(
  engine: Engine,
  { signal, onProgress }: MaintenanceOptions,
  task: (options: MaintenanceOptions) => Promise<T>,
): Promise<T> {
  return engine.call("maintenance calls", () => {
    const stop = new AbortController();
    const unfollow = follow(stop, signal, engine.closing);
    return task({ signal: stop.signal, onProgress }).finally(unfollow);
  });
}

export function databaseOf(engine: Engine): Database {
  const { chain, live } = engine;
  const { origin, writer, pools, committed, services } = chain;
  const { datadir, readOnly = false } = engine.options;
  registerGauges(engine);
  return {
    ...committed.reader,
    identity: origin.identity,
    genesisTime: origin.genesisTime,
    validatorCount: origin.validatorCount,
    serve: engine.responder,
    signing: engine.signing,
    modules: engine.modules,
    engine,

    importResponse: (source, { signal, onProgress } = {}) =>
      engine.importResponse(source, { signal, onProgress }),
    importBlock: (ssz, { wait = true } = {}) =>
      engine.write("blocks", () => live.import(ssz, wait)),
    missingRoots: () => live.waiting.missingRoots(),
    syncFrom: (peers, options = {}) => engine.syncFrom(peers, options),

    submitAggregate: (ssz) => engine.write("aggregates", () => receiveAggregate(chain, ssz)),
    submitAttestation: (ssz, { keepSignature = true } = {}) =>
      engine.write("attestations", () => receiveAttestation(chain, ssz, keepSignature)),
    drainSignatures: () => pools.drainSignatures(),
    aggregates: (stage) => pools.aggregates(stage),

    currentSlot: () => chain.currentSlot(),
    currentInterval: () => chain.currentInterval(),
    tick: ({ interval = chain.currentInterval(), hasProposal = false } = {}) =>
      engine.write("duties", () => tick(chain, interval, hasProposal)),
    attestationData: (slot) => engine.call("duties", () => attestationData(chain, slot)),
    proposalHead: (slot) => engine.write("duties", () => proposalHead(chain, slot)),
    tryBlock: (draft) => engine.call("duties", () => tryBlock(chain, draft)),

    openView: () => committed.openView(),
    on: (name, listener) => chain.events.on(name, listener),

    flush: () => engine.write("duties", () => writer.sync()),
    prune: () =>
      engine.write("maintenance calls", async () => {
        await writer.prune();
        await services.backend.compact(tables.proofs.name);
      }),
    compact: () =>
      engine.write("maintenance calls", async () => {
        for (const { name } of FAMILIES) await services.backend.compact(name);
      }),
    verify: (options = {}) =>
      maintain(engine, options, (watched) =>
        committed.read((moment) => verify(chain, moment, watched)),
      ),
    backup: (directory, options = {}) =>
      maintain(engine, options, (watched) =>
        backUp({ chain, datadir, readOnly, tuning: engine.tuning }, directory, watched),
      ),
    tableSizes: engine.tableSizes,
    metrics: () => services.metrics.registry.metrics(),
    close: () => engine.close(),
  };
}

/**
 * Opens a database, or creates one if `genesis` is given and there is none. One of another chain
 * or format, or a damaged one, is refused with its files untouched.
 */
export async function openDatabase(options: OpenOptions): Promise<Database> {
  return databaseOf(await Engine.open(options));
}
