import { mkdir, mkdtemp, readdir, readFile, rename, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join, resolve, toNamespacedPath } from "node:path";
import pLimit from "p-limit";
import { closeOnFailure, ignore } from "../../../shared/async/promises.js";
import { onCode, retry } from "../../../shared/async/retry.js";
import { MIB } from "../../../shared/constants.js";
import { asVerityError, hasCode, VerityError } from "../../../shared/errors.js";
import { syncDirectory } from "../../../shared/files/durable-writes.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { Backend } from "../backend/backend.js";
import { ReopeningBackend } from "../backend/reopening-backend.js";
import {
  DEFAULT_ROCKSDB_TUNING,
  isReadOnly,
  type OpenMode,
  type RocksDbSettings,
  type RocksDbTuning,
} from "../backend/rocksdb/options.js";
import { changedError } from "../backend/rocksdb/reader-directory-copy.js";
import { RocksDbBackend } from "../backend/rocksdb/rocksdb-backend.js";
import { SEGMENT_FAMILY } from "../backend/value-log/encoding.js";
import { segmentFolder } from "../backend/value-log/segment-files.js";
import { SegmentIndex } from "../backend/value-log/segment-index.js";
import { ValueLog } from "../backend/value-log/value-log.js";
import type { DatadirLock } from "./datadir-lock.js";
import { FAMILIES, tables } from "./schema.js";
import { TableReader } from "./tables.js";

/** Settings of the files. None changes what is stored or when it is durable. */
export interface StoreTuning extends RocksDbTuning {
  /**
   * A segment of proofs takes no further write once it holds this much. Larger ones mean fewer
   * files, but expire later. Default 128 MiB.
   */
  readonly segmentBytes: number;
  /** Whether proofs bypass the page cache on their way to disk, where they can. Default true. */
  readonly directIo: boolean;
}

export const DEFAULT_STORE_TUNING: StoreTuning = {
  ...DEFAULT_ROCKSDB_TUNING,
  segmentBytes: 128 * MIB,
  directIo: true,
};

interface WriterOptions {
  readonly lock?: DatadirLock;
  /** Told of failures in the background, which lose no data. */
  readonly logger?: Logger;
}

const CHAIN_FOLDER = "chain";
const SEGMENT_FOLDER = "proofs";
const UNFINISHED_PREFIX = "chain.unfinished-";
/** A pinned open fails only if the writer replaces a file in its first milliseconds. */
const READER_ATTEMPTS = 20;
/** Windows has no /dev/fd, and asks for a privilege to make a symbolic link. */
const CAN_PIN = process.platform !== "win32";

/** What RocksDB or the value log keep in the chain's folder. One is enough to take it for a database. */
const STORE_NAME = /^(CURRENT|IDENTITY|MANIFEST-\d+|OPTIONS-\d+|\d+\.(log|sst|blob)|proofs)$/;

function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch((error: unknown): string[] => {
    if (hasCode(error, "ENOENT")) return [];
    throw asVerityError(error, "IO_ERROR", "cannot read the datadir");
  });
}

/** RocksDB lists its families in its OPTIONS files. */
async function isAnotherProgramsStore(folder: string, names: readonly string[]): Promise<boolean> {
  const options = names.findLast((name) => /^OPTIONS-\d+$/.test(name));
  const text = options && (await readFile(join(folder, options), "utf8").catch(ignore));
  if (!text) return false;
  const isListed = (family: string): boolean => text.includes(`[CFOptions "${family}"]`);
  return isListed("default") && !isListed(tables.headers.name) && !isListed(tables.proofs.name);
}

/** `occupied` holds no database but is not empty either, so one may have been lost from it. */
export async function inspectDatadir(
  datadir: string,
): Promise<"database" | "empty" | "empty chain folder" | "occupied"> {
  const harmless = (name: string): boolean =>
    name === "lost+found" || name.startsWith(UNFINISHED_PREFIX);
  const names = await namesIn(datadir);
  if (!names.includes(CHAIN_FOLDER)) return names.every(harmless) ? "empty" : "occupied";
  const folder = join(datadir, CHAIN_FOLDER);
  if ((await stat(folder).catch(ignore))?.isFile()) return "occupied";
  const inside = await namesIn(folder);
  if (inside.every(harmless)) return "empty chain folder";
  const isStore = inside.some((name) => STORE_NAME.test(name));
  return isStore && !(await isAnotherProgramsStore(folder, inside)) ? "database" : "occupied";
}

/** It may be the mount point of a disk that is not mounted, so no new database may hide that one. */
const EMPTY_CHAIN_FOLDER = `has an empty ${CHAIN_FOLDER} folder; mount its disk if it has one, and otherwise remove it`;

export async function requireEmptyDatadir(datadir: string): Promise<void> {
  const found = await inspectDatadir(datadir);
  if (found === "empty") return;
  const reason = {
    database: "already holds a database; choose a new directory",
    occupied: "is not empty; choose a new directory",
    "empty chain folder": EMPTY_CHAIN_FOLDER,
  }[found];
  throw new VerityError("DATABASE_EXISTS", `${datadir} ${reason}`);
}

function openRocksDb(folder: string, mode: OpenMode, tuning: RocksDbSettings): Promise<Backend> {
  return RocksDbBackend.open(folder, [...FAMILIES, SEGMENT_FAMILY], mode, tuning);
}

/** Retries when a running writer replaces files, from the second attempt through a pinned directory. */
function retryReadOnlyOpen<T>(open: (mode: "read-only" | "pinned") => Promise<T>): Promise<T> {
  return retry((failures) => open(failures > 0 && CAN_PIN ? "pinned" : "read-only"), {
    shouldRetry: onCode("DATABASE_CHANGED", READER_ATTEMPTS),
  });
}

/** Reopens the database to tell an expired segment, whose record is gone too, from a lost one. */
function expiryCheck(folder: string, tuning: StoreTuning): (segment: number) => Promise<void> {
  const inTurn = pLimit(1);
  let lastSeen: SegmentIndex | undefined;
  const look = (): Promise<SegmentIndex> =>
    retryReadOnlyOpen(async (mode) => {
      const rocksDb = await openRocksDb(folder, mode, tuning);
      return SegmentIndex.read(rocksDb).finally(() => rocksDb.close());
    });
  return (segment) =>
    inTurn(async () => {
      if (!lastSeen || lastSeen.records.has(segment)) lastSeen = await look();
      if (!lastSeen.records.has(segment)) throw changedError(folder);
    });
}

async function openFolder(
  folder: string,
  mode: OpenMode,
  tuning: StoreTuning,
  { lock, logger }: WriterOptions = {},
): Promise<ValueLog> {
  const { segmentBytes, directIo } = tuning;
  const open = (): Promise<Backend> => openRocksDb(folder, mode, { ...tuning, logger });
  const rocksDb = lock
    ? new ReopeningBackend(await lock.open(open), () => lock.open(open))
    : await open();
  const opening = ValueLog.open(rocksDb, {
    family: tables.proofs.name,
    files: segmentFolder(join(folder, SEGMENT_FOLDER), directIo),
    segmentBytes,
    logger,
    requireCurrent: isReadOnly(mode) ? expiryCheck(folder, tuning) : undefined,
  });
  return closeOnFailure(rocksDb, opening);
}

export async function requireDatabase(datadir: string): Promise<void> {
  const found = await inspectDatadir(datadir);
  if (found === "database") return;
  const hint = found === "empty chain folder" ? `, and ${EMPTY_CHAIN_FOLDER}` : "";
  throw new VerityError("DATABASE_NOT_FOUND", `${datadir} holds no database${hint}`);
}

/** With `tablesOnly`, a lost segment is noticed only when it is read. */
export async function openChainStore(
  datadir: string,
  mode: Exclude<OpenMode, "create">,
  tuning: StoreTuning,
  { tablesOnly = false, ...writer }: WriterOptions & { tablesOnly?: boolean } = {},
): Promise<ValueLog> {
  await requireDatabase(datadir);
  try {
    const store = await openFolder(resolve(datadir, CHAIN_FOLDER), mode, tuning, writer);
    if (!tablesOnly) await closeOnFailure(store, store.checkSegments());
    return store;
  } catch (error) {
    throw asVerityError(error, "IO_ERROR", `cannot open ${datadir}`);
  }
}

export function openChainReader(datadir: string, tuning: StoreTuning): Promise<Backend> {
  return retryReadOnlyOpen((mode) => openChainStore(datadir, mode, tuning));
}

/** Reads the tables as they are now, with no lock and no check of the chain. */
export async function readChainStore<T>(
  datadir: string,
  tuning: StoreTuning,
  read: (reader: TableReader) => Promise<T>,
  { salvage = false } = {},
): Promise<T> {
  const backend = await retryReadOnlyOpen((mode) =>
    openChainStore(datadir, salvage ? "salvage" : mode, tuning, { tablesOnly: true }),
  );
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
  tuning: StoreTuning,
  fill: (backend: Backend) => Promise<T>,
): Promise<T> {
  await requireEmptyDatadir(datadir);
  const path = resolve(datadir);
  let made: string[] = [];
  let unfinished: string | undefined;
  try {
    made = [...madeDirectories(path, await mkdir(path, { recursive: true }))];
    unfinished = await mkdtemp(join(path, UNFINISHED_PREFIX));
    const backend = await openFolder(unfinished, "create", tuning);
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
