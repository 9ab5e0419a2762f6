import type { Database } from "../../../src/main/database/database.js";
import type { OpenOptions } from "../../../src/main/database/options.js";
import type { StorageHooks } from "../../../src/main/engine/open-storage.js";
import { openUnmanaged } from "../../support/engine.js";

/** Closes the database as soon as `use` ends, for a check may open thousands. */
export async function withDatabase<T>(
  options: Partial<OpenOptions>,
  use: (db: Database) => Promise<T>,
  hooks?: StorageHooks,
): Promise<T> {
  const db = await openUnmanaged({ allowVolatileSigning: true, ...options }, hooks);
  try {
    return await use(db);
  } finally {
    await db.close();
  }
}
