import { createDuties } from "../duties/duties.js";
import { createGossip } from "../gossip/gossip.js";
import { Ingest } from "../ingest/ingest.js";
import { createMaintenance } from "../maintenance/maintenance.js";
import { ModuleHost } from "../modules/module-host.js";
import { createResponder } from "../serve/responder.js";
import { createSigningGuard } from "../signing/signing-guard.js";
import { createSync } from "../sync/sync.js";
import type { Core } from "./core.js";
import type { Database } from "./database.js";
import type { Settings } from "./options.js";
import type { Storage } from "./storage.js";

const MAX_IMPORTS = 16;

async function close(
  core: Core,
  modules: ModuleHost,
  { lock }: Storage,
  readOnly: boolean,
): Promise<void> {
  const { gate, writer, committed, pool, backend, logger } = core;
  await Promise.allSettled([gate.close(), modules.close()]);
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
export function databaseOf(core: Core, storage: Storage, settings: Settings): Database {
  const { origin, forkChoice, proofs, states, postStateOf, pools, committed, feed, writer } = core;
  const { backend, gate, clock, pool, buffers, slabs, blockSlabs, events, metrics, logger } = core;
  const { signersSeen, syncActivity } = core;
  const { datadir, readOnly, tuning, serveAllProofs, allowVolatileSigning, trustWatermarks } =
    settings;
  const { slabBytes, slabBlocks, slabCount, batchBytes, waitingPool } = tuning;
  /** What it takes to change the chain, and to say so. */
  const changing = { gate, clock, origin, forkChoice, writer, events, metrics, logger };

  const ingest = new Ingest({
    ...changing,
    ...{ proofs, states, postStateOf, committed, pool, buffers, slabs, blockSlabs },
    ...{ slabBytes, slabBlocks, slabCount, batchBytes },
  });
  const modules = new ModuleHost({ datadir, readOnly, feed, origin, logger });
  const imports = gate.lane("imports", MAX_IMPORTS);
  let closed: Promise<void> | undefined;
  return {
    ...committed.reader,
    ...createGossip({ ...changing, ingest, pool, pools, signersSeen, waitingPool }),
    ...createDuties({ ...changing, committed, pools, postStateOf, syncActivity, readOnly }),
    ...createSync({
      gate,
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
      gate,
      origin,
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
    genesisTime: origin.genesisTime,
    validatorCount: origin.validatorCount,
    attestationCommitteeCount: storage.attestationCommitteeCount,
    verifies: pool.verifies,
    logger,
    serve: createResponder({ clock, committed, pool, buffers, logger, serveAllProofs }),
    signing: createSigningGuard(
      {
        gate,
        clock,
        origin,
        backend,
        lock: storage.lock,
        signersSeen,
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
      gate.closing.throwIfAborted();
      writer.requireRunning();
    },
    metrics: () => metrics.registry.metrics(),
    close: () => {
      closed ??= close(core, modules, storage, readOnly);
      return closed;
    },
  };
}
