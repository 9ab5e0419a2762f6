import { messageOf } from "../../shared/errors.js";
import { createDiagnostics } from "../diagnostics/diagnostics.js";
import { genesisOf } from "../engine/genesis/anchor.js";
import { type ChainHistory, createChainHistory } from "../engine/history/chain-history.js";
import type { BackupSource } from "../engine/maintenance/backup.js";
import { createMaintenance, type Maintenance } from "../engine/maintenance/maintenance.js";
import type { VerifyDeps } from "../engine/maintenance/verify.js";
import type { Storage } from "../engine/open-storage.js";
import { ModuleHost } from "../modules/module-host.js";
import { copyModuleStores, verifyModuleStores } from "../modules/module-stores.js";
import type { Engine } from "./create-engine.js";
import { createNode } from "./create-node.js";
import type { Database } from "./database.js";
import type { Settings } from "./options.js";

const MAX_IMPORTS = 16;

function maintenanceOf(engine: Engine, { datadir, readOnly, tuning }: Settings): Maintenance {
  const { calls, backend, chainInfo, committed, writer, pool, buffers } = engine;
  const verifying: VerifyDeps = {
    chainInfo,
    readOnly,
    pool,
    buffers,
    verifyModuleStores: async (signal) => (datadir ? verifyModuleStores(datadir, signal) : []),
  };
  const backupSource: BackupSource = {
    backend,
    chainInfo,
    committed,
    tuning,
    reads: { pool, buffers },
    readOnlyDatadir: readOnly ? datadir : undefined,
    copyModuleStores: async (toDatadir) => (datadir ? copyModuleStores(datadir, toDatadir) : []),
  };
  const chunks = { pool, buffers };
  return createMaintenance({ calls, backend, committed, writer, verifying, backupSource, chunks });
}

function historyOf(engine: Engine, { logger }: Settings): ChainHistory {
  const { chainInfo, clock, forkChoice, history, postStates, pool, writer, ingest } = engine;
  const { calls, committed, feed, stateBackfill } = engine;
  return createChainHistory({
    calls,
    committed,
    outlook: feed.outlook,
    stateBackfill,
    moving: { chainInfo, clock, forkChoice, history, postStates, pool, writer, ingest, logger },
    logger,
  });
}

function modulesOf({ feed, clock, chainInfo }: Engine, settings: Settings): ModuleHost {
  const { datadir, readOnly, logger } = settings;
  const timing = { genesisTime: clock.genesisTime, slotMs: clock.slotMs };
  const registry = chainInfo.constants.validators;
  return new ModuleHost({ datadir, readOnly, feed, timing, registry, logger });
}

function diagnosticsOf(engine: Engine, settings: Settings): ReturnType<typeof createDiagnostics> {
  const { events, calls, clock, chainInfo, forkChoice, committed, postStates, metrics } = engine;
  const { datadir, readOnly, logger } = settings;
  const { chainFingerprint } = chainInfo.identity;
  const lastCommit = (): Promise<void> => engine.writer.last.committed;
  return createDiagnostics({
    listens: settings.diagnostics,
    constants: chainInfo.constants,
    record: {
      chainFingerprint,
      readOnly,
      maxBytes: settings.diagnosticsBytes,
      verifies: engine.pool.verifies,
    },
    states: engine.states,
    forkChoice,
    lastCommit,
    events,
    calls,
    clock,
    committed,
    postStates,
    datadir,
    metrics,
    logger,
  });
}

/** Builds the node, the modules and the diagnostics on the engine, and joins their calls. */
export function createDatabase(engine: Engine, storage: Storage, settings: Settings): Database {
  const { backend, chainInfo, committed, writer, ingest, calls, pool, events, metrics } = engine;
  const { readOnly, logger } = settings;
  const modules = modulesOf(engine, settings);
  const diagnostics = diagnosticsOf(engine, settings);
  const imports = calls.limit("imports", MAX_IMPORTS);
  let closed: Promise<void> | undefined;

  async function close(): Promise<void> {
    const warn = (error: unknown): void => logger.warn(`cannot stop a module: ${messageOf(error)}`);
    await Promise.all([calls.close(), modules.close().catch(warn)]);
    await diagnostics.close();
    try {
      // A writer that has stopped has told its callers so already.
      if (!readOnly && !writer.hasStopped) await writer.sync();
    } finally {
      await writer.drain();
      await committed.close();
      await pool.close();
      await backend.close().finally(storage.lock?.release);
    }
    logger.debug(`closed at slot ${committed.latest.status.head.slot}`);
  }

  return {
    ...committed.reader,
    ...createNode(engine, storage, settings),
    ...maintenanceOf(engine, settings),
    ...historyOf(engine, settings),
    ...diagnostics.calls,
    ...chainInfo.parameters,
    identity: storage.identity,
    genesisTime: chainInfo.genesisTime,
    validatorCount: chainInfo.validatorCount,
    verifies: pool.verifies,
    logger,
    modules,
    importResponse: (source, options = {}) =>
      imports.write(() => ingest.importResponse(source, options)),
    getGenesis: () => genesisOf(chainInfo.constants, chainInfo.parameters),
    openView: () => committed.openView(),
    on: (name, listener) => events.on(name, listener),
    checkHealth: () => {
      calls.closing.throwIfAborted();
      writer.requireRunning();
    },
    metrics: () => metrics.render(),
    close: () => {
      closed ??= close();
      return closed;
    },
  };
}
