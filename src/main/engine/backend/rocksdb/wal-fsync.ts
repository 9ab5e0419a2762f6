import { closeSync, constants, openSync, statSync, writeSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ignore, SharedRun } from "../../../../shared/async/promises.js";
import { readUint64, writeUint64 } from "../../../../shared/bytes.js";
import { ignoreCode } from "../../../../shared/errors.js";
import { syncDirectory, syncFile } from "../../../../shared/files/durable-writes.js";
import { crc32c } from "../../../../shared/wire/crc.js";
import { retryOnEmfile } from "../file-descriptors.js";
import { type LogPosition, listLogs, logName } from "./wal-files.js";

/** How far the log is synced, at the least: a log's number, its length, and the CRC-32C of both. */
const SYNCED_FILE = "SYNCED";
const CRC_AT = 16;
const SYNCED_FILE_BYTES = 20;

/** Nothing if the file is missing, as after an earlier release, or unreadable. */
export async function readSyncedPosition(directory: string): Promise<LogPosition | undefined> {
  const bytes = await readFile(join(directory, SYNCED_FILE)).catch(ignoreCode("ENOENT"));
  if (bytes?.length !== SYNCED_FILE_BYTES) return undefined;
  if (crc32c(bytes.subarray(0, CRC_AT)) !== bytes.readUInt32LE(CRC_AT)) return undefined;
  return { log: readUint64(bytes, 0), bytes: readUint64(bytes, 8) };
}

/** In place and within one sector, so a power cut leaves this position or an earlier one. */
function writeSyncedPosition(directory: string, position: LogPosition): void {
  const bytes = Buffer.alloc(SYNCED_FILE_BYTES);
  writeUint64(bytes, 0, position.log);
  writeUint64(bytes, 8, position.bytes);
  bytes.writeUInt32LE(crc32c(bytes.subarray(0, CRC_AT)), CRC_AT);
  const descriptor = openSync(join(directory, SYNCED_FILE), constants.O_WRONLY | constants.O_CREAT);
  try {
    writeSync(descriptor, bytes, 0, bytes.length, 0);
  } finally {
    closeSync(descriptor);
  }
}

/** Syncs RocksDB's log files, which the binding cannot do, and records how far they are synced. */
export class LogSync {
  readonly #directory: string;
  readonly #syncs = new SharedRun(() => retryOnEmfile(() => this.#syncLogs()));
  /** The newest log whose name is synced, and its length after a whole batch. */
  #known: LogPosition | undefined;
  #isWriting = false;

  constructor(directory: string) {
    this.#directory = directory;
  }

  run(): Promise<void> {
    return this.#syncs.run();
  }

  idle(): Promise<void> {
    return this.#syncs.idle();
  }

  /** Runs the write of a batch, during which a log may end inside a record. */
  async duringWrite(write: () => Promise<void>): Promise<void> {
    this.#isWriting = true;
    await write();
    this.#isWriting = false;
    this.#known &&= this.#endOf(this.#known.log);
  }

  #endOf(log: number): LogPosition {
    const path = join(this.#directory, logName(log));
    const stats = this.#isWriting ? undefined : statSync(path, { throwIfNoEntry: false });
    return { log, bytes: stats?.size ?? 0 };
  }

  #syncLog(log: number): Promise<void> {
    // RocksDB deletes a log only once its rows are in synced table files.
    return syncFile(join(this.#directory, logName(log))).catch(ignoreCode("ENOENT"));
  }

  async #syncLogs(): Promise<void> {
    const directory = this.#directory;
    const known = this.#known;
    // There is usually no newer log, so the known one is synced while the folder is listed.
    const listing = listLogs(directory);
    listing.catch(ignore);
    if (known) await this.#syncLog(known.log);
    const logs = (await listing).map(({ number }) => number);
    const newest = logs.at(-1);
    if (newest === undefined) throw new Error("the write-ahead log has disappeared");
    if (newest === known?.log) return writeSyncedPosition(directory, known);
    const end = this.#endOf(newest);
    // The known log is synced again, because a write may have reached it since its sync began.
    for (const log of logs) if (log >= (known?.log ?? 0)) await this.#syncLog(log);
    await syncDirectory(directory);
    writeSyncedPosition(directory, end);
    if (!known) {
      // The file may be new. Later positions need no sync, since an older one is still true.
      await syncFile(join(directory, SYNCED_FILE));
      await syncDirectory(directory);
    }
    this.#known = this.#isWriting ? end : this.#endOf(newest);
  }
}
