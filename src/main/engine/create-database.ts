import { createDuties } from "../duties/duties.js";
import { createGossip } from "../gossip/gossip.js";
import { Ingest } from "../ingest/ingest.js";
import { createMaintenance } from "../maintenance/maintenance.js";
import { ModuleHost } from "../modules/module-host.js";
import { createResponder } from "../serve/responder.js";
import { createSigningGuard } from "../signing/signing-guard.js";
import { createSync } from "../sync/sync-from.js";
import type { Components } from "./components.js";
import type { Database } from "./database.js";
import type { Storage } from "./open-storage.js";
import type { Settings } from "./options.js";

const MAX_IMPORTS = 16;

async function close(
  components: Components,
  modules: ModuleHost,
  { lock }: Storage,
  readOnly: boolean,
): Promise<void> {
  const { calls, writer, committed, pool, backend, logger } = components;
  await Promise.allSettled([calls.close(), modules.close()]);
  try {
    // A writer that has stopped has told its callers so already.
    if (!readOnly && !writer.hasStopped) await writer.sync();
  } finally {
    await writer.drain();
    await committed.close();
    await pool.close();
    await backend.close().finally(lock?.release);
  }
  logger.debug(`closed at slot ${committed.latest.status.head.slot}`);
}

/** Hands each feature the parts and the settings that it uses, and joins their calls. */
export function createDatabase(
  components: Components,
  storage: Storage,
  settings: Settings,
): Database {
  const { chainInfo, forkChoice, proofs, states, postStateOf, pools, committed, feed, writer } =
    components;
  const { backend, calls, clock, pool, buffers, slabs, blockSlabs, events, metrics, logger } =
    components;
  const { observedSigners, syncActivity } = components;
  const { datadir, readOnly, tuning, serveAllProofs, allowVolatileSigning, trustWatermarks } =
    settings;
  const { slabBytes, slabBlocks, slabCount, batchBytes, waitingPool } = tuning;
  /** What it takes to change the chain, and to say so. */
  const changing = { calls, clock, chainInfo, forkChoice, writer, events, metrics, logger };

  const ingest = new Ingest({
    ...changing,
    ...{ proofs, states, postStateOf, committed, pool, buffers, slabs, blockSlabs },
    ...{ slabBytes, slabBlocks, slabCount, batchBytes },
  });
  const modules = new ModuleHost({ datadir, readOnly, feed, chainInfo, logger });
  const imports = calls.limit("imports", MAX_IMPORTS);
  let closed: Promise<void> | undefined;
  return {
    ...committed.reader,
    ...createGossip({ ...changing, ingest, pool, pools, observedSigners, waitingPool }),
    ...createDuties({ ...changing, committed, pools, postStateOf, syncActivity, readOnly }),
    ...createSync({
      calls,
      clock,
      forkChoice,
      proofs,
      committed,
      ingest,
      buffers,
      events,
      syncActivity,
    }),
    ...createMaintenance({
      calls,
      chainInfo,
      backend,
      committed,
      writer,
      pool,
      buffers,
      datadir,
      readOnly,
      tuning,
    }),
    identity: storage.identity,
    genesisTime: chainInfo.genesisTime,
    validatorCount: chainInfo.validatorCount,
    attestationCommitteeCount: storage.attestationCommitteeCount,
    verifies: pool.verifies,
    logger,
    serve: createResponder({ clock, committed, pool, buffers, logger, serveAllProofs }),
    signing: createSigningGuard(
      {
        calls,
        clock,
        chainInfo,
        backend,
        lock: storage.lock,
        observedSigners,
        allowVolatileSigning,
        trustWatermarks,
      },
      storage.watermarks,
    ),
    modules,
    importResponse: (source, options = {}) =>
      imports.write(() => ingest.importResponse(source, options)),
    openView: () => committed.openView(),
    on: (name, listener) => events.on(name, listener),
    checkHealth: () => {
      calls.closing.throwIfAborted();
      writer.requireRunning();
    },
    metrics: () => metrics.registry.metrics(),
    close: () => {
      closed ??= close(components, modules, storage, readOnly);
      return closed;
    },
  };
}
