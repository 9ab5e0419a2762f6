import { closeOnFailure } from "../../shared/async/promises.js";
import { messageOf } from "../../shared/errors.js";
import { refuseShorterRetention } from "../engine/chain/history/retention.js";
import { openStorage, type StorageHooks } from "../engine/open-storage.js";
import { createDatabase } from "./create-database.js";
import { createEngine, type Engine } from "./create-engine.js";
import type { Database } from "./database.js";
import { registerGauges } from "./gauges.js";
import { type OpenOptions, resolveSettings } from "./options.js";

/** A database together with its parts, for the tests and tools that must see inside. */
export interface OpenEngine {
  readonly db: Database;
  readonly engine: Engine;
}

async function start(
  db: Database,
  { history, writer, pool, stateBackfill }: Engine,
  keepProofs: OpenOptions["keepProofs"],
): Promise<void> {
  if (keepProofs !== undefined && keepProofs !== history.keepProofs) {
    refuseShorterRetention(history.keepProofs, keepProofs);
    await writer.setRetention(keepProofs);
  }
  await Promise.all([pool.start(), db.tick()]);
  stateBackfill.start();
}

export async function openEngine(
  options: OpenOptions,
  hooks: StorageHooks = {},
): Promise<OpenEngine> {
  const settings = resolveSettings(options);
  const { datadir, inMemory, readOnly, create, genesis, checkpoint, signal } = settings;
  const { verifierUrl, tuning, logger } = settings;
  const storage = await openStorage(
    {
      datadir,
      inMemory,
      readOnly,
      create,
      genesis,
      checkpoint,
      signal,
      verifierUrl,
      tuning,
      logger,
    },
    hooks,
  );
  const engine = createEngine(storage, settings);
  const db = createDatabase(engine, storage, settings);
  registerGauges(db, engine);
  if (readOnly) return { db, engine };
  const starting = start(db, engine, settings.keepProofs);
  const warn = (error: unknown): void => db.logger.warn(`cannot close: ${messageOf(error)}`);
  await closeOnFailure({ close: () => db.close().catch(warn) }, starting);
  const { head, finalized } = db.status();
  const name = datadir ?? "a database in memory";
  db.logger.info(`opened ${name} at slot ${head.slot}, with slot ${finalized.slot} finalized`);
  return { db, engine };
}

/**
 * Opens a database, or creates one if `genesis` is given and there is none. One of another chain
 * or format, or a damaged one, is refused with its files untouched.
 */
export async function openDatabase(options: OpenOptions): Promise<Database> {
  return (await openEngine(options)).db;
}
