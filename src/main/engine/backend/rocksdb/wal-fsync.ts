import { closeSync, constants, openSync, statSync, writeSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { SharedRun } from "../../../../shared/async/promises.js";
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
  /** The writes that may have gone to a later log than the known one, and that no sync has covered. */
  #writesElsewhere = 0;

  constructor(directory: string) {
    this.#directory = directory;
  }

  run(): Promise<void> {
    return this.#syncs.run();
  }

  idle(): Promise<void> {
    return this.#syncs.idle();
  }

  /** Runs the write of a batch of at least `batchBytes`, during which a log may end inside a record. */
  async duringWrite(batchBytes: number, write: () => Promise<void>): Promise<void> {
    const before = this.#known && this.#endOf(this.#known.log);
    this.#isWriting = true;
    await write();
    this.#isWriting = false;
    this.#known &&= this.#endOf(this.#known.log);
    // A batch goes to one log, so if the known one has grown by as much, it went there.
    const isInKnownLog =
      before && this.#known?.log === before.log && this.#known.bytes >= before.bytes + batchBytes;
    if (!isInKnownLog) this.#writesElsewhere++;
  }

  #endOf(log: number): LogPosition {
    const path = join(this.#directory, logName(log));
    const stats = this.#isWriting ? undefined : statSync(path, { throwIfNoEntry: false });
    return { log, bytes: stats?.size ?? 0 };
  }

  /** Returns false if the log is gone. RocksDB deletes one only once its rows are in synced table files. */
  async #syncLog(log: number): Promise<boolean> {
    const synced = syncFile(join(this.#directory, logName(log))).then(() => true);
    return (await synced.catch(ignoreCode("ENOENT"))) ?? false;
  }

  async #syncLogs(): Promise<void> {
    const known = this.#known;
    const writesElsewhere = this.#writesElsewhere;
    if (known && writesElsewhere === 0 && (await this.#syncLog(known.log)))
      return writeSyncedPosition(this.#directory, known);
    await this.#syncAllLogs(known);
    this.#writesElsewhere -= writesElsewhere;
  }

  async #syncAllLogs(known: LogPosition | undefined): Promise<void> {
    const directory = this.#directory;
    const logs = (await listLogs(directory)).map(({ number }) => number);
    const newest = logs.at(-1);
    if (newest === undefined) throw new Error("the write-ahead log has disappeared");
    const end = this.#endOf(newest);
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
