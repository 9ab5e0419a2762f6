import { ignore } from "../../shared/async.js";
import { applyRetention } from "../chain/retention.js";
import { createDuties } from "../duties/duties.js";
import { createGossip } from "../gossip/gossip.js";
import { Ingest } from "../ingest/ingest.js";
import { createMaintenance } from "../maintenance/maintenance.js";
import { ModuleHost } from "../modules/module-host.js";
import { createResponder } from "../serve/responder.js";
import { createSigningGuard } from "../signing/signing-guard.js";
import { createSync } from "../sync/sync.js";
import { type Core, createCore } from "./core.js";
import type { Database } from "./database.js";
import { registerGauges } from "./gauges.js";
import { type OpenOptions, resolveSettings, type Settings } from "./options.js";
import { openStorage, type Storage, type StorageHooks } from "./storage.js";

const MAX_IMPORTS = 16;

async function close(core: Core, modules: ModuleHost, readOnly: boolean): Promise<void> {
  const { gate, writer, committed, pool, backend } = core;
  await Promise.allSettled([gate.close(), modules.close()]);
  try {
    // A writer that has stopped has told its callers so already.
    if (!readOnly && !writer.hasStopped) await writer.sync();
  } finally {
    await writer.drain();
    await committed.close();
    await pool.close();
    await backend.close().finally(core.lock?.release);
  }
  core.logger.debug(`closed at slot ${committed.latest.status.head.slot}`);
}

/** Each feature's type names the parts and settings that it takes from these. */
function databaseOf(core: Core, { identity, watermarks }: Storage, settings: Settings): Database {
  const { origin, gate, committed, writer, events } = core;
  const given = { ...settings, ...settings.tuning, ...core };
  const parts = { ...given, ingest: new Ingest(given) };
  const modules = new ModuleHost(parts);
  const imports = gate.lane("imports", MAX_IMPORTS);
  let closed: Promise<void> | undefined;
  return {
    ...committed.reader,
    ...createGossip(parts),
    ...createDuties(parts),
    ...createSync(parts),
    ...createMaintenance(parts),
    identity,
    genesisTime: origin.genesisTime,
    validatorCount: origin.validatorCount,
    verifies: core.pool.verifies,
    logger: core.logger,
    serve: createResponder(parts),
    signing: createSigningGuard(parts, watermarks),
    modules,
    importResponse: (source, { signal, onProgress } = {}) =>
      imports.write(() => parts.ingest.importResponse(source, { signal, onProgress })),
    openView: () => committed.openView(),
    on: (name, listener) => events.on(name, listener),
    checkHealth: () => {
      gate.closing.throwIfAborted();
      writer.requireRunning();
    },
    metrics: () => core.metrics.registry.metrics(),
    close: () => {
      closed ??= close(core, modules, settings.readOnly);
      return closed;
    },
  };
}

/** A database together with its parts, for the tests and tools that must see inside. */
export interface OpenEngine {
  readonly db: Database;
  readonly core: Core;
}

export async function openEngine(
  options: OpenOptions,
  hooks: StorageHooks = {},
): Promise<OpenEngine> {
  const settings = resolveSettings(options);
  const storage = await openStorage(settings, hooks);
  try {
    if (!settings.readOnly) await applyRetention(storage, settings.keepProofs);
  } catch (error) {
    await storage.backend.close().finally(storage.lock?.release);
    throw error;
  }
  const core = createCore(storage, settings);
  const db = databaseOf(core, storage, settings);
  registerGauges(db, core);
  if (settings.readOnly) return { db, core };
  try {
    await Promise.all([core.pool.start(), db.tick()]);
  } catch (error) {
    await db.close().catch(ignore);
    throw error;
  }
  const { head, finalized } = db.status();
  const name = settings.datadir ?? "a database in memory";
  db.logger.info(`opened ${name} at slot ${head.slot}, with slot ${finalized.slot} finalized`);
  return { db, core };
}

/**
 * Opens a database, or creates one if `genesis` is given and there is none. One of another chain
 * or format, or a damaged one, is refused with its files untouched.
 */
export async function openDatabase(options: OpenOptions): Promise<Database> {
  return (await openEngine(options)).db;
}
