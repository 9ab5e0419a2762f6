import type { ByteSource, Database, OpenOptions } from "../../src/index.js";
import { openDatabase } from "../../src/main/database/open-database.js";
import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import { type Lap, timed } from "../../src/main/testing/bench/race.js";
import type { Context } from "./measure.js";

/** This checkout's engine. It is in memory unless `options` name a datadir. */
export async function withEngine<T>(
  context: Pick<Context, "engine">,
  options: Partial<OpenOptions>,
  use: (db: Database) => Promise<T>,
): Promise<T> {
  const tuning = { ...context.engine.tuning, ...options.tuning };
  const db = await openDatabase({
    verifier: "none",
    inMemory: !options.datadir,
    ...context.engine,
    ...options,
    tuning,
  });
  return use(db).finally(() => db.close());
}

export async function outcomeOf(db: Database): Promise<string> {
  const state = await db.getState("head");
  return `${state?.blockRoot} ${state?.root}`;
}

/** The time until every block is committed and synced. */
export function timeImport(db: Database, source: ByteSource): Promise<number> {
  return timed(() => importAll(db, source));
}

export async function importLap(db: Database, source: ByteSource): Promise<Lap> {
  return { elapsedMs: await timeImport(db, source), outcome: await outcomeOf(db) };
}
