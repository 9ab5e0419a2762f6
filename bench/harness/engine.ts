import type { ByteSource, Database, OpenOptions } from "../../src/index.js";
import { openEngine } from "../../src/main/database/open-database.js";
import type { Backend } from "../../src/main/engine/backend/backend.js";
import type { Context } from "./measure.js";
import { type Lap, timed } from "./race.js";

/** In memory unless `options` name a datadir. */
export async function withEngine<T>(
  context: Pick<Context, "engine">,
  options: Partial<OpenOptions>,
  use: (db: Database, backend: Backend) => Promise<T>,
): Promise<T> {
  const tuning = { ...context.engine.tuning, ...options.tuning };
  const { db, engine } = await openEngine({
    verifier: "none",
    inMemory: !options.datadir,
    ...context.engine,
    ...options,
    tuning,
  });
  return use(db, engine.backend).finally(() => db.close());
}

export async function importAll(db: Database, source: ByteSource): Promise<void> {
  const { failure } = await db.importResponse(source);
  if (failure) throw new Error(`the import failed at slot ${failure.slot}: ${failure.message}`);
}

export async function outcomeOf(db: Database): Promise<string> {
  const state = await db.getState("head");
  return `${state?.blockRoot} ${state?.root}`;
}

/** The time until every block is committed and synced. */
export function timeImport(db: Database, source: ByteSource): Promise<number> {
  return timed(() => importAll(db, source).then(() => db.flush()));
}

export async function importLap(db: Database, source: ByteSource): Promise<Lap> {
  return { elapsedMs: await timeImport(db, source), outcome: await outcomeOf(db) };
}
