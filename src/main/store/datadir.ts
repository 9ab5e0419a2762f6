import { mkdir, mkdtemp, readdir, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join, resolve, toNamespacedPath } from "node:path";
import { ignore } from "../../shared/async.js";
import { asVerityError, hasCode, VerityError } from "../../shared/errors.js";
import type { Backend } from "../backend/backend.js";
import type { OpenMode, RocksDbTuning } from "../backend/rocksdb/options.js";
import { RocksDbBackend } from "../backend/rocksdb/rocksdb.js";
import { syncDirectory } from "../files/sync.js";
import { TableReader } from "./reader.js";
import { FAMILIES } from "./schema.js";

const CHAIN_FOLDER = "chain";
const UNFINISHED_PREFIX = "chain.unfinished-";
/** A pinned open fails only if the writer replaces a file in its first milliseconds. */
const READER_ATTEMPTS = 20;
/** Windows has no /dev/fd, and asks for a privilege to make a symbolic link. */
const CAN_PIN = process.platform !== "win32";

/** `occupied` holds no database but is not empty either, so one may have been lost from it. */
export async function inspectDatadir(datadir: string): Promise<"database" | "empty" | "occupied"> {
  const names = await readdir(datadir).catch((error: unknown): string[] => {
    if (hasCode(error, "ENOENT")) return [];
    throw asVerityError(error, "IO_ERROR", "cannot read the datadir");
  });
  if (names.includes(CHAIN_FOLDER)) return "database";
  const harmless = (name: string): boolean =>
    name === "lost+found" || name.startsWith(UNFINISHED_PREFIX);
  return names.every(harmless) ? "empty" : "occupied";
}

export async function requireEmptyDatadir(datadir: string): Promise<void> {
  const found = await inspectDatadir(datadir);
  if (found === "empty") return;
  const reason = found === "database" ? "already holds a database" : "is not empty";
  throw new VerityError("DATABASE_EXISTS", `${datadir} ${reason}; choose a new directory`);
}

export async function openChainStore(
  datadir: string,
  mode: Exclude<OpenMode, "create">,
  tuning: RocksDbTuning,
): Promise<Backend> {
  if ((await inspectDatadir(datadir)) !== "database") {
    throw new VerityError("DATABASE_NOT_FOUND", `${datadir} holds no database`);
  }
  return RocksDbBackend.open(resolve(datadir, CHAIN_FOLDER), FAMILIES, mode, tuning).catch(
    (error: unknown) => {
      throw asVerityError(error, "IO_ERROR", `cannot open ${datadir}`);
    },
  );
}

/** Opens read-only, and keeps at it beside a busy writer. Only then is a temporary folder needed. */
export async function openChainReader(datadir: string, tuning: RocksDbTuning): Promise<Backend> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await openChainStore(datadir, attempt > 1 && CAN_PIN ? "pinned" : "read-only", tuning);
    } catch (error) {
      if (!hasCode(error, "DATABASE_CHANGED") || attempt === READER_ATTEMPTS) throw error;
    }
  }
}

/** Reads the tables as they are now, with no lock and no check of the chain. */
export async function readChainStore<T>(
  datadir: string,
  tuning: RocksDbTuning,
  read: (reader: TableReader) => Promise<T>,
): Promise<T> {
  const backend = await openChainReader(datadir, tuning);
  return read(new TableReader(backend)).finally(() => backend.close());
}

/** The new directories from `deepest` up to `topmost`, if any were made. */
function* madeDirectories(deepest: string, topmost: string | undefined): Generator<string> {
  if (topmost === undefined) return;
  // On Windows, `mkdir` answers with a prefix that `deepest` lacks.
  const lengthOf = (path: string): number => toNamespacedPath(path).length;
  for (let path = deepest; lengthOf(path) >= lengthOf(topmost); path = dirname(path)) yield path;
}

/** Fills a chain store under another name and then renames it, so it appears whole or not at all. */
export async function createChainStore<T>(
  datadir: string,
  tuning: RocksDbTuning,
  fill: (backend: Backend) => Promise<T>,
): Promise<T> {
  await requireEmptyDatadir(datadir);
  const path = resolve(datadir);
  let made: string[] = [];
  let unfinished: string | undefined;
  try {
    made = [...madeDirectories(path, await mkdir(path, { recursive: true }))];
    unfinished = await mkdtemp(join(path, UNFINISHED_PREFIX));
    const backend = await RocksDbBackend.open(unfinished, FAMILIES, "create", tuning);
    let filled: T;
    try {
      filled = await fill(backend);
      await backend.sync();
    } finally {
      await backend.close();
    }
    await rename(unfinished, join(path, CHAIN_FOLDER)).catch(async (error: unknown) => {
      await requireEmptyDatadir(datadir);
      throw error;
    });
    for (const directory of [path, ...made.map(dirname)]) await syncDirectory(directory);
    return filled;
  } catch (error) {
    if (unfinished) await rm(unfinished, { recursive: true, force: true });
    for (const directory of made) await rmdir(directory).catch(ignore);
    throw asVerityError(error, "IO_ERROR", `cannot create a database in ${datadir}`);
  }
}
