import { closeOnFailure } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import type { Components } from "../chain/database-components.js";
import { refuseShorterRetention } from "../chain/history/retention.js";
import { createComponents } from "./create-components.js";
import { createDatabase } from "./create-database.js";
import type { Database } from "./database.js";
import { registerGauges } from "./gauges.js";
import { openStorage, type StorageHooks } from "./open-storage.js";
import { type OpenOptions, resolveSettings } from "./options.js";

/** A database together with its parts, for the tests and tools that must see inside. */
export interface OpenEngine {
  readonly db: Database;
  readonly components: Components;
}

async function start(
  db: Database,
  { history, writer, pool }: Components,
  keepProofs: OpenOptions["keepProofs"],
): Promise<void> {
  if (keepProofs !== undefined && keepProofs !== history.keepProofs) {
    refuseShorterRetention(history.keepProofs, keepProofs);
    await writer.setRetention(keepProofs);
  }
  await Promise.all([pool.start(), db.tick()]);
}

export async function openEngine(
  options: OpenOptions,
  hooks: StorageHooks = {},
): Promise<OpenEngine> {
  const settings = resolveSettings(options);
  const storage = await openStorage(settings, hooks);
  const components = createComponents(storage, settings);
  const db = createDatabase(components, storage, settings);
  registerGauges(db, components);
  if (settings.readOnly) return { db, components };
  const starting = start(db, components, settings.keepProofs);
  const warn = (error: unknown): void => db.logger.warn(`cannot close: ${messageOf(error)}`);
  await closeOnFailure({ close: () => db.close().catch(warn) }, starting);
  const { head, finalized } = db.status();
  const name = settings.datadir ?? "a database in memory";
  db.logger.info(`opened ${name} at slot ${head.slot}, with slot ${finalized.slot} finalized`);
  return { db, components };
}

/**
 * Opens a database, or creates one if `genesis` is given and there is none. One of another chain
 * or format, or a damaged one, is refused with its files untouched.
 */
export async function openDatabase(options: OpenOptions): Promise<Database> {
  return (await openEngine(options)).db;
}
