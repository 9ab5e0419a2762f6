import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { RowStream } from "rocksdb-native";
import { closeOnFailure, ignore } from "../../../../shared/async/promises.js";
import { toHex } from "../../../../shared/bytes.js";
import { causeOf, hasCode, messageOf, present, VerityError } from "../../../../shared/errors.js";
import {
  type Backend,
  type FamilySpec,
  type Operation,
  PAGE_ROWS,
  type Row,
  type ScanRange,
  type Snapshot,
} from "../backend.js";
import { descriptorsForWrite, reserveDescriptors } from "../file-descriptors.js";
import { Compactor, compact, sumOfProperties } from "./flush-and-compact.js";
import {
  isReadOnly,
  type OpenMode,
  RocksDB,
  type RocksDbSettings,
  rocksDbOptions,
} from "./options.js";
import { changedError, PinnedDirectory } from "./reader-directory-copy.js";
import { checkLogs, cutLogs } from "./wal-check.js";
import { listLogs, manifestStamp } from "./wal-files.js";
import { LogSync } from "./wal-fsync.js";
import { writeBatchOf } from "./write-batch.js";

const SIZE_PROPERTIES = ["live-sst-files-size", "live-blob-file-size", "cur-size-all-mem-tables"];

/** The binding gives these codes to damage and to system faults alike, so only the text tells. */
const BINDING_CODES = ["EIO", "ENOENT", "EINVAL"];
const SYSTEM_FAULTS =
  /No space|quota|too large|Too many open|Permission|Read-only file|Input\/output|not permitted|memory|paused|shutdown/i;

function translate(error: unknown, place: string): VerityError {
  if (error instanceof VerityError) return error;
  const cause = causeOf(error);
  const text = messageOf(cause);
  if (/While lock file|lock hold by|Failed to create lock file/i.test(text)) {
    return new VerityError("DATABASE_LOCKED", `${place} is in use by another writer`, { cause });
  }
  // RocksDB words a failed system call as "While …"; of those, only a missing file is damage.
  const isFromSystem = /(^|: )while /i.test(text)
    ? !/No such file/.test(text)
    : SYSTEM_FAULTS.test(text);
  const isDamage = BINDING_CODES.some((code) => hasCode(cause, code)) && !isFromSystem;
  return new VerityError(isDamage ? "DATABASE_CORRUPT" : "IO_ERROR", `${place}: ${text}`, {
    cause,
  });
}

/** Beside its key and value, the log holds an operation's type and their lengths. */
function leastLogBytes(operation: Operation): number {
  if (operation.type === "put") return 3 + operation.key.length + operation.value.length;
  if (operation.type === "delete") return 2 + operation.key.length;
  return 3 + operation.from.length + operation.to.length;
}

const scanCutOff = (): VerityError =>
  new VerityError("BUSY", "the store was closed or reopened during a scan; start this read again");

export class RocksDbBackend implements Backend {
  readonly persistent = true;
  readonly #db: RocksDB;
  readonly #directory: string;
  readonly #families: Map<string, { spec: FamilySpec; session: RocksDB }>;
  readonly #logSyncs: LogSync;
  /** Set when read-only: the state of the files that this reader saw. */
  readonly #stamp: string | undefined;
  readonly #pinned: PinnedDirectory | undefined;
  #lastWrite: Promise<void> = Promise.resolve();
  #failure: VerityError | undefined;
  readonly #compactor: Compactor;
  readonly #scans = new Set<RowStream>();
  #releaseReserve: (() => void) | undefined;
  #isClosing = false;

  private constructor(
    db: RocksDB,
    directory: string,
    families: readonly FamilySpec[],
    tuning: RocksDbSettings,
    stamp?: string,
    pinned?: PinnedDirectory,
  ) {
    this.#db = db;
    this.#directory = directory;
    this.#families = new Map(
      families.map((spec) => [spec.name, { spec, session: db.columnFamily(spec.name) }]),
    );
    this.#logSyncs = new LogSync(directory);
    this.#compactor = new Compactor(
      [...this.#families.values()].map(({ session }) => session),
      tuning,
    );
    this.#stamp = stamp;
    this.#pinned = pinned;
  }

  static async open(
    directory: string,
    families: readonly FamilySpec[],
    mode: OpenMode,
    tuning: RocksDbSettings,
  ): Promise<RocksDbBackend> {
    if (mode !== "create" && !existsSync(join(directory, "CURRENT")))
      throw new VerityError("DATABASE_CORRUPT", `${directory} has lost its CURRENT file`);
    const cut = mode === "create" || mode === "salvage" ? undefined : await checkLogs(directory);
    if (cut && mode === "read-write") await cutLogs(directory, cut);
    const stamp = isReadOnly(mode) ? await manifestStamp(directory).catch(() => "") : undefined;
    const oldestLog = mode === "read-only" ? (await listLogs(directory))[0] : undefined;
    const fileCount = mode === "create" ? 0 : (await readdir(directory)).length;
    const options = rocksDbOptions(families, mode, tuning, fileCount);
    const pinned =
      mode === "pinned" || (cut && isReadOnly(mode))
        ? await PinnedDirectory.of(directory, cut)
        : undefined;
    const db = new RocksDB(pinned?.path ?? directory, options);
    const backend = new RocksDbBackend(db, directory, families, tuning, stamp, pinned);
    await db.ready().catch(async (error: unknown) => {
      await pinned?.remove();
      throw await backend.#readError(error, directory);
    });
    await pinned?.releaseLogs();
    // If a log was deleted during the open, this reader may have missed its rows.
    if (oldestLog && !existsSync(join(directory, oldestLog.name))) {
      await db.close();
      throw changedError(directory);
    }
    if (isReadOnly(mode)) return backend;
    backend.#releaseReserve = reserveDescriptors();
    // From here on there is a record of how far the log is synced.
    await closeOnFailure(backend, backend.sync());
    await backend.#compactor.afterOpen(directory);
    return backend;
  }

  get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]> {
    return this.#get(this.#family(family).session, family, keys);
  }

  scan(family: string, range: ScanRange = {}): AsyncIterable<Row[]> {
    return this.#scan(this.#family(family).session, family, range);
  }

  snapshot(): Snapshot {
    let root: RocksDB | undefined = this.#db.snapshot();
    const sessions = new Map<string, RocksDB>();
    const session = (family: string): RocksDB => {
      if (!root) throw new VerityError("CLOSED", "the snapshot has been released");
      const opened = sessions.get(family) ?? root.columnFamily(family);
      sessions.set(family, opened);
      return opened;
    };
    return {
      get: async (family, keys) => this.#get(session(family), family, keys),
      scan: (family, range = {}) => this.#scan(session(family), family, range),
      release: () => {
        for (const opened of [root, ...sessions.values()]) opened?.close().catch(ignore);
        sessions.clear();
        root = undefined;
      },
    };
  }

  /** Batches in flight together could reorder, so each waits for the one before. */
  write(operations: readonly Operation[]): Promise<void> {
    const written = this.#lastWrite.then(() => this.#write(operations));
    this.#lastWrite = written.catch(ignore);
    return written;
  }

  async sync(): Promise<void> {
    if (this.#failure) throw this.#failure;
    await this.#logSyncs.run().catch((error: unknown) => this.#fail(error, "fsync"));
  }

  async sizeBytes(family: string): Promise<number> {
    return sumOfProperties(this.#family(family).session, SIZE_PROPERTIES);
  }

  async compact(family: string): Promise<void> {
    await compact(this.#family(family).session).catch((error: unknown) => {
      throw translate(error, `compacting ${family}`);
    });
  }

  async close(): Promise<void> {
    await this.#lastWrite;
    await this.#logSyncs.idle();
    await this.#compactor.beforeClose(!this.#failure);
    this.#releaseReserve?.();
    this.#releaseReserve = undefined;
    // The binding would wait for a scan whose reader has paused.
    this.#isClosing = true;
    for (const rows of this.#scans) rows.destroy(scanCutOff());
    await this.#db
      .close()
      .catch((error: unknown) => {
        if (!this.#failure) throw translate(error, this.#directory);
      })
      .finally(() => this.#pinned?.remove());
  }

  async #get(
    session: RocksDB,
    family: string,
    keys: readonly Uint8Array[],
  ): Promise<(Buffer | undefined)[]> {
    if (keys.length === 0) return [];
    const batch = session.read({ capacity: keys.length, autoDestroy: true, fillCache: true });
    const values = keys.map((key) => batch.get(key));
    batch.tryFlush();
    try {
      return (await Promise.all(values)).map((value) => value ?? undefined);
    } catch (error) {
      const failed = (await Promise.allSettled(values)).findIndex(
        ({ status }) => status === "rejected",
      );
      throw await this.#readError(error, `${family} ${toHex(keys[failed] ?? Buffer.of())}`);
    }
  }

  async *#scan(
    session: RocksDB,
    family: string,
    { from, to, keysOnly }: ScanRange,
  ): AsyncGenerator<Row[]> {
    // The binding takes an empty bound for none.
    if (to?.length === 0) return;
    const capacity = PAGE_ROWS[keysOnly ? "small" : this.#family(family).spec.workload];
    if (this.#isClosing) throw scanCutOff();
    const rows = session.iterator({ gte: from, lt: to, capacity, values: !keysOnly });
    this.#scans.add(rows);
    try {
      for await (const first of rows) {
        // The rest of the page has come with it, and needs no promise for each row.
        const page = [first];
        while (page.length < capacity) {
          const row = rows.read();
          if (!row) break;
          page.push(row);
        }
        yield page;
      }
    } catch (error) {
      throw await this.#readError(error, family);
    } finally {
      this.#scans.delete(rows);
    }
  }

  async #write(operations: readonly Operation[]): Promise<void> {
    if (this.#failure) throw this.#failure;
    if (operations.length === 0) return;
    await this.#compactor.beforeWrite();
    await descriptorsForWrite().catch((error: unknown) => this.#fail(error, "a write"));
    const batchBytes = operations.reduce((sum, operation) => sum + leastLogBytes(operation), 0);
    const batch = writeBatchOf(this.#db, operations, (family) => this.#family(family).session);
    try {
      await this.#logSyncs
        .duringWrite(batchBytes, () => batch.flush())
        .catch((error: unknown) => this.#fail(error, "a write"));
    } finally {
      batch.destroy();
    }
    this.#compactor.afterWrite(batchBytes);
  }

  /** After a failed write or fsync nobody knows what the disk holds, so nothing may follow it. */
  #fail(error: unknown, what: string): never {
    const cause = causeOf(error);
    const message = `${what} failed in ${this.#directory}: ${messageOf(cause)}`;
    this.#failure ??= new VerityError("IO_ERROR", message, { cause });
    throw this.#failure;
  }

  /** Beside a running writer, a missing file means that compaction has removed it. */
  async #readError(error: unknown, place: string): Promise<VerityError> {
    const overtaken =
      this.#stamp !== undefined &&
      this.#stamp !== (await manifestStamp(this.#directory).catch(() => ""));
    return overtaken ? changedError(this.#directory) : translate(error, place);
  }

  #family(name: string): { spec: FamilySpec; session: RocksDB } {
    return present(this.#families.get(name), "the family");
  }
}
