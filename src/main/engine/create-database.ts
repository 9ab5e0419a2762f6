import { messageOf } from "../../shared/errors.js";
import type { Components } from "../chain/database-components.js";
import { createDiagnostics } from "../diagnostics/diagnostics.js";
import { RejectionLog } from "../diagnostics/rejection-log.js";
import { VoteTracker } from "../diagnostics/vote-tracker.js";
import { createDuties } from "../duties/duties.js";
import { createTrustedPeers } from "../duties/trusted-peers.js";
import { genesisOf } from "../genesis/anchor.js";
import { createGossip } from "../gossip/gossip.js";
import { Ingest } from "../ingest/ingest.js";
import { createMaintenance } from "../maintenance/maintenance.js";
import { ModuleHost } from "../modules/module-host.js";
import { createResponder } from "../serve/responder.js";
import { createSigningGuard } from "../signing/signing-guard.js";
import { createSync } from "../sync/sync-api.js";
import type { Database } from "./database.js";
import type { Storage } from "./open-storage.js";
import type { Settings } from "./options.js";

const MAX_IMPORTS = 16;

async function close(
  components: Components & { voteTracker: VoteTracker; rejections: RejectionLog },
  modules: ModuleHost,
  { lock }: Storage,
  readOnly: boolean,
): Promise<void> {
  const { calls, writer, committed, pool, backend, logger, voteTracker, rejections } = components;
  const warn = (error: unknown): void => logger.warn(`cannot stop a module: ${messageOf(error)}`);
  await Promise.all([calls.close(), modules.close().catch(warn)]);
  await Promise.all([voteTracker.save(), rejections.drain()]);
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

/** Builds each feature from the components and the settings, and joins their calls. */
export function createDatabase(
  components: Components,
  storage: Storage,
  settings: Settings,
): Database {
  const { chainInfo, committed, writer, calls, pool, events, metrics, logger } = components;
  const base = { ...settings, ...settings.tuning, ...components, lock: storage.lock };
  const deps = { ...base, voteTracker: new VoteTracker(base), rejections: new RejectionLog(base) };
  const ingest = new Ingest(deps);
  const modules = new ModuleHost(deps);
  const imports = calls.limit("imports", MAX_IMPORTS);
  let closed: Promise<void> | undefined;
  return {
    ...committed.reader,
    ...createGossip({ ...deps, ingest }),
    ...createDuties(deps),
    ...createTrustedPeers(deps),
    ...createSync({ ...deps, ingest }),
    ...createMaintenance(deps),
    ...createDiagnostics(deps),
    identity: storage.identity,
    genesisTime: chainInfo.genesisTime,
    validatorCount: chainInfo.validatorCount,
    ...chainInfo.parameters,
    verifies: pool.verifies,
    logger,
    serve: createResponder(deps),
    signing: createSigningGuard(deps, storage.watermarks),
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
      closed ??= close(deps, modules, storage, settings.readOnly);
      return closed;
    },
  };
}
