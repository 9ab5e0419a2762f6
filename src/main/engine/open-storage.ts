import { closeOnFailure } from "../../shared/async.js";
import type { Root } from "../../shared/bytes.js";
import { asVerityError, VerityError } from "../../shared/errors.js";
import { countValidators } from "../../shared/ssz/state-bytes.js";
import { loadVerifier, verifyBlock } from "../../shared/tasks/verify.js";
import { checkSigners } from "../../shared/transition/pre-transition-checks.js";
import type { Backend } from "../backend/backend.js";
import { MemoryBackend } from "../backend/memory-backend.js";
import type { ValueLog } from "../backend/value-log/value-log.js";
import { anchorBatch } from "../chain/fixed-chain-info.js";
import { type LoadedChain, loadChain } from "../chain/load-chain.js";
import { type Anchor, genesisAnchor } from "../genesis/anchor.js";
import { readGenesis } from "../genesis/genesis-file.js";
import { invalidProof, proofTask } from "../ingest/check-roots-and-proofs.js";
import { readWatermarks, type WatermarkRow } from "../signing/watermark-file.js";
import {
  createChainStore,
  inspectDatadir,
  openChainReader,
  openChainStore,
  requireDatabase,
  requireEmptyDatadir,
} from "../store/datadir.js";
import { type DatadirLock, lockDatadir } from "../store/datadir-lock.js";
import { type Identity, readIdentity, upgradeFormat } from "../store/format-and-chain-identity.js";
import { FAMILIES, tables } from "../store/schema.js";
import { TableReader } from "../store/table-reader.js";
import type { Settings } from "./options.js";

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
  readonly attestationCommitteeCount?: number;
  /** Held by a writer on disk. */
  readonly lock?: DatadirLock;
}

async function chooseAnchor(genesis: Anchor | undefined, options: Settings): Promise<Anchor> {
  if (!genesis) throw new VerityError("INVALID_ARGUMENT", "a new database needs a genesis");
  if (!options.checkpoint) return genesis;
  // On demand, since it loads HTTP and TLS.
  const { loadCheckpoint } = await import("../genesis/load-checkpoint.js");
  const anchor = await loadCheckpoint(genesis.constants, options.checkpoint, options.signal);
  const { verifierUrl } = options;
  if (anchor.signed && verifierUrl !== undefined) {
    // No root covers a proof, and this one will be served to peers.
    const { validators } = anchor.constants;
    checkSigners(anchor.signed, countValidators(anchor.constants));
    if (!(await verifyBlock(await loadVerifier(verifierUrl), validators, proofTask(anchor.signed))))
      throw invalidProof();
  }
  return anchor;
}

/** Closes the backend if the database is refused. */
async function load(backend: Backend, chainFingerprint: Root | undefined): Promise<Storage> {
  const reader = new TableReader(backend);
  const read = async (): Promise<Storage> => ({
    backend,
    loaded: await loadChain(reader, chainFingerprint),
    identity: await readIdentity(reader),
    watermarks: await readWatermarks(reader),
  });
  return closeOnFailure(backend, read());
}

/** What a writer does once the database has passed, and before its first commit. */
async function makeWritable(storage: Storage, store: ValueLog): Promise<Storage> {
  try {
    await upgradeFormat(store);
    await store.recover();
    const watermarks = await readWatermarks(new TableReader(store));
    return { ...storage, backend: store, watermarks, identity: storage.loaded.chainInfo.identity };
  } catch (error) {
    throw asVerityError(error, "IO_ERROR", "cannot prepare the database for writing");
  }
}

async function openInMemory(
  genesis: Anchor | undefined,
  options: Settings,
  hooks: StorageHooks,
): Promise<Storage> {
  const backend = hooks.backend ?? new MemoryBackend(FAMILIES);
  if ((await new TableReader(backend).all(tables.metadata)).length === 0) {
    await backend.write(anchorBatch(await chooseAnchor(genesis, options)).operations);
    await backend.sync();
  }
  return load(backend, genesis?.stateRoot);
}

async function openOnDisk(
  datadir: string,
  genesis: Anchor | undefined,
  options: Settings,
): Promise<Storage> {
  const { tuning, logger } = options;
  const mayCreate = genesis && !options.readOnly && options.create !== "never";
  if (
    options.create === "always" ||
    (mayCreate && (await inspectDatadir(datadir)) !== "database")
  ) {
    await requireEmptyDatadir(datadir);
    const { operations } = anchorBatch(await chooseAnchor(genesis, options));
    await createChainStore(datadir, tuning, (backend) => backend.write(operations));
  } else if (options.readOnly) {
    return load(await openChainReader(datadir, tuning), genesis?.stateRoot);
  }
  // Before the lock, which must not be taken on another program's files.
  await requireDatabase(datadir);
  const lock = await lockDatadir(datadir);
  try {
    // Opening for writing rewrites files, so the database must first pass while read-only.
    const reader = await openChainStore(datadir, "read-only", tuning);
    const checked = await load(reader, genesis?.stateRoot);
    await reader.close();
    const backend = await openChainStore(lock.datadir, "read-write", tuning, { lock, logger });
    return await closeOnFailure(backend, makeWritable({ ...checked, lock }, backend));
  } catch (error) {
    await lock.release();
    throw error;
  }
}

/** Creates the database if it should be, validates it, and brings it into memory. */
export async function openStorage(options: Settings, hooks: StorageHooks): Promise<Storage> {
  const { datadir, inMemory } = options;
  if (Boolean(datadir) === Boolean(inMemory))
    throw new VerityError("INVALID_ARGUMENT", "give either a datadir or inMemory: true");
  const config =
    typeof options.genesis === "string" ? await readGenesis(options.genesis) : options.genesis;
  const genesis = config && genesisAnchor(config);
  const storage = await (datadir
    ? openOnDisk(datadir, genesis, options)
    : openInMemory(genesis, options, hooks));
  const backend = hooks.wrapBackend?.(storage.backend) ?? storage.backend;
  return { ...storage, backend, attestationCommitteeCount: config?.attestationCommitteeCount };
}
