import { type Database, databaseOf } from "../../../src/main/engine/database.js";
import { Engine } from "../../../src/main/engine/engine.js";
import type { OpenOptions } from "../../../src/main/engine/options.js";
import type { StorageHooks } from "../../../src/main/engine/storage.js";

/** Closes the database as soon as `use` ends, for a check may open thousands. */
export async function withDatabase<T>(
  options: Partial<OpenOptions>,
  use: (db: Database) => Promise<T>,
  hooks?: StorageHooks,
): Promise<T> {
  const inMemory = !options.datadir;
  const all = { verifier: "none", workers: 0, inMemory, allowVolatileSigning: true, ...options };
  const db = databaseOf(await Engine.open(all, hooks));
  try {
    return await use(db);
  } finally {
    await db.close();
  }
}
