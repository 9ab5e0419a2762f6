import { closeOnFailure } from "../../shared/async/promises.js";
import { asVerityError, VerityError } from "../../shared/errors.js";
import { loadVerifier, verifyBlock } from "../../shared/tasks/verify.js";
import type { Logger } from "../../shared/telemetry.js";
import type { Backend } from "./backend/backend.js";
import { MemoryBackend } from "./backend/memory-backend.js";
import type { ValueLog } from "./backend/value-log/value-log.js";
import { type LoadedChain, loadChain } from "./chain/load-chain.js";
import { anchorBatch } from "./chain/writes/anchor-rows.js";
import { type Anchor, type ChainDefinition, defineChain } from "./genesis/anchor.js";
import { type Genesis, readGenesis } from "./genesis/genesis-file.js";
import type { CheckpointFiles, CheckpointUrl } from "./genesis/load-checkpoint.js";
import { proofTask } from "./ingest/check-stage.js";
import {
  createChainStore,
  inspectDatadir,
  openChainReader,
  openChainStore,
  requireDatabase,
  requireEmptyDatadir,
  type StoreTuning,
} from "./store/datadir.js";
import { type DatadirLock, lockDatadir } from "./store/datadir-lock.js";
import { type Identity, readIdentity, upgradeFormat } from "./store/format-and-chain-identity.js";
import type { WatermarkRow } from "./store/key-codecs.js";
import { FAMILIES, tables } from "./store/schema.js";
import { TableReader, WriteBatch } from "./store/tables.js";

/** Those of the options of `openDatabase` that decide what is opened. */
export interface StorageOptions {
  readonly datadir: string | undefined;
  readonly inMemory: boolean | undefined;
  readonly readOnly: boolean;
  readonly create: "always" | "never" | undefined;
  readonly genesis: Genesis | string | undefined;
  readonly checkpoint: CheckpointFiles | CheckpointUrl | undefined;
  /** Stops the checkpoint's download. */
  readonly signal: AbortSignal | undefined;
  /** Of the module that verifies the checkpoint's proof. */
  readonly verifierUrl: string | undefined;
  readonly tuning: StoreTuning;
  readonly logger: Logger;
}

/** Lets tests replace the backend. */
export interface StorageHooks {
  /** With `inMemory`, used in place of a new one, and reopened if it holds a database. */
  readonly backend?: Backend;
  readonly wrapBackend?: (backend: Backend) => Backend;
}

export interface Storage {
  readonly backend: Backend;
  readonly loaded: LoadedChain;
  /** As stored: a read-only open leaves an earlier format as it is. */
  readonly identity: Identity;
  readonly watermarks: readonly WatermarkRow[];
  /** Held by a writer on disk. */
  readonly lock?: DatadirLock;
}

async function chooseAnchor(genesis: Anchor, options: StorageOptions): Promise<Anchor> {
  if (!options.checkpoint) return genesis;
  // On demand, since it loads HTTP and TLS.
  const { loadCheckpoint } = await import("./genesis/load-checkpoint.js");
  const { constants } = genesis;
  const { checkpoint, signal, verifierUrl } = options;
  return loadCheckpoint(constants, checkpoint, {
    signal,
    verifyBlock:
      verifierUrl === undefined
        ? undefined
        : async (block) =>
            verifyBlock(await loadVerifier(verifierUrl), constants.validators, proofTask(block)),
  });
}

async function firstRows(
  chain: ChainDefinition | undefined,
  options: StorageOptions,
): Promise<WriteBatch> {
  if (!chain) throw new VerityError("INVALID_ARGUMENT", "a new database needs a genesis");
  return anchorBatch(await chooseAnchor(chain.genesis, options), chain.parameters);
}

/** Closes the backend if the database is refused. */
async function load(backend: Backend, chain: ChainDefinition | undefined): Promise<Storage> {
  const reader = new TableReader(backend);
  const read = async (): Promise<Storage> => ({
    backend,
    loaded: await loadChain(reader, chain),
    identity: await readIdentity(reader),
    watermarks: await reader.all(tables.watermarks),
  });
  return closeOnFailure(backend, read());
}

/** What a writer does once the database has passed, and before its first commit. */
async function makeWritable(storage: Storage, store: ValueLog): Promise<Storage> {
  try {
    await upgradeFormat(store);
    await store.recover();
    const watermarks = await new TableReader(store).all(tables.watermarks);
    return { ...storage, backend: store, watermarks, identity: storage.loaded.chainInfo.identity };
  } catch (error) {
    throw asVerityError(error, "IO_ERROR", "cannot prepare the database for writing");
  }
}

async function openInMemory(
  chain: ChainDefinition | undefined,
  options: StorageOptions,
  hooks: StorageHooks,
): Promise<Storage> {
  const backend = hooks.backend ?? new MemoryBackend(FAMILIES);
  if ((await new TableReader(backend).all(tables.metadata)).length === 0) {
    await backend.write((await firstRows(chain, options)).operations);
    await backend.sync();
  }
  return load(backend, chain);
}

async function openOnDisk(
  datadir: string,
  chain: ChainDefinition | undefined,
  options: StorageOptions,
): Promise<Storage> {
  const { tuning, logger } = options;
  const mayCreate = chain && !options.readOnly && options.create !== "never";
  if (
    options.create === "always" ||
    (mayCreate && (await inspectDatadir(datadir)) !== "database")
  ) {
    await requireEmptyDatadir(datadir);
    const { operations } = await firstRows(chain, options);
    await createChainStore(datadir, tuning, (backend) => backend.write(operations));
  } else if (options.readOnly) {
    return load(await openChainReader(datadir, tuning), chain);
  }
  // Before the lock, which must not be taken on another program's files.
  await requireDatabase(datadir);
  const lock = await lockDatadir(datadir);
  try {
    // Opening for writing rewrites files, so the database must first pass while read-only.
    const reader = await openChainStore(datadir, "read-only", tuning);
    const checked = await load(reader, chain);
    await reader.close();
    const backend = await openChainStore(lock.datadir, "read-write", tuning, { lock, logger });
    return await closeOnFailure(backend, makeWritable({ ...checked, lock }, backend));
  } catch (error) {
    await lock.release();
    throw error;
  }
}

/** The subnets are no part of a chain's identity: a network can change them, and the newest genesis holds. */
async function adoptSubnets(
  storage: Storage,
  { parameters }: ChainDefinition,
  { readOnly, logger }: StorageOptions,
): Promise<Storage> {
  const { backend, loaded } = storage;
  const stored = loaded.chainInfo.parameters.attestationCommitteeCount;
  const given = parameters.attestationCommitteeCount;
  if (given !== stored && !readOnly) {
    const batch = new WriteBatch();
    batch.putMetadata("attestation_committee_count", given ?? 0);
    await backend.write(batch.operations);
    await backend.sync();
    if (stored && stored !== (given ?? 1))
      logger.warn(
        `the genesis changes the number of attestation subnets from ${stored} to ${given ?? 1}`,
      );
  }
  return { ...storage, loaded: { ...loaded, chainInfo: { ...loaded.chainInfo, parameters } } };
}

/** Creates the database if it should be, validates it, and brings it into memory. */
export async function openStorage(options: StorageOptions, hooks: StorageHooks): Promise<Storage> {
  const { datadir, inMemory } = options;
  if (Boolean(datadir) === Boolean(inMemory))
    throw new VerityError("INVALID_ARGUMENT", "give either a datadir or inMemory: true");
  const config =
    typeof options.genesis === "string" ? await readGenesis(options.genesis) : options.genesis;
  const chain = config && defineChain(config);
  const opened = await (datadir
    ? openOnDisk(datadir, chain, options)
    : openInMemory(chain, options, hooks));
  const close = (): Promise<void> => opened.backend.close().finally(opened.lock?.release);
  const storage = chain
    ? await closeOnFailure({ close }, adoptSubnets(opened, chain, options))
    : opened;
  return { ...storage, backend: hooks.wrapBackend?.(storage.backend) ?? storage.backend };
}
