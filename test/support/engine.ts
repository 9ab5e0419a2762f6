import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import type { Engine } from "../../src/main/database/create-engine.js";
import type { Database } from "../../src/main/database/database.js";
import { openEngine } from "../../src/main/database/open-database.js";
import type { OpenOptions } from "../../src/main/database/options.js";
import type { Backend } from "../../src/main/engine/backend/backend.js";
import type { StorageHooks } from "../../src/main/engine/open-storage.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { type ByteSource, readResponseFile } from "../../src/shared/wire/byte-source.js";
import { encodeChunk } from "../../src/shared/wire/chunks.js";
import { sha256, sharedPath } from "./files.js";

const engines = new WeakMap<Database, Engine>();

/** The parts of a database that was opened here. */
export const engineOf = (db: Database) => engines.get(db)!;
export const backendOf = (db: Database) => engineOf(db).backend;

/** In memory, without workers and signing by watermarks alone, unless told otherwise. The caller closes it. */
export async function openUnmanaged(options: Partial<OpenOptions>, hooks?: StorageHooks) {
  const defaults = {
    verifier: "none",
    workers: 0,
    inMemory: !options.datadir,
    trustWatermarks: true,
  };
  const { db, engine } = await openEngine({ ...defaults, ...options }, hooks);
  engines.set(db, engine);
  return db;
}

/** As `openUnmanaged`, but it closes with the running test. */
export async function open(options: Partial<OpenOptions>, hooks?: StorageHooks): Promise<Database> {
  const db = await openUnmanaged(options, hooks);
  onTestFinished(() => db.close());
  return db;
}

export const responseOf = (blocks: Iterable<{ ssz: Uint8Array }>) =>
  Buffer.concat([...blocks].map(({ ssz }) => encodeChunk(0, ssz)));

export async function collect(source: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  for await (const piece of source) pieces.push(piece);
  return Buffer.concat(pieces);
}

export async function importAll(db: Database, source: ByteSource) {
  const result = await db.importResponse(source);
  expect(result.failure).toBeUndefined();
  return result;
}

export function sharedChain(name: string) {
  const folder = sharedPath("chains", name);
  const files = () =>
    readdirSync(join(folder, "ranges"))
      .sort()
      .map((file) => join(folder, "ranges", file));
  return {
    folder,
    genesis: join(folder, "config.yaml"),
    expected: JSON.parse(readFileSync(join(folder, "expected.json"), "utf8")),
    files,
    async importInto(db: Database) {
      for (const file of files()) await importAll(db, readResponseFile(file));
    },
  };
}

/** Every row as hex, by table and key; long values as their digests. */
export async function dumpTables(backend: Backend) {
  const dump: Record<string, Record<string, string>> = {};
  for (const { name } of FAMILIES) {
    const rows: Record<string, string> = {};
    dump[name] = rows;
    for await (const page of backend.scan(name)) {
      for (const { key, value } of page)
        rows[key.toString("hex")] = value.length > 128 ? sha256(value) : value.toString("hex");
    }
  }
  return dump;
}
