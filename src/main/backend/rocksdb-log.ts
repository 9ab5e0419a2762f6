import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { ignore } from "../../shared/async.js";
import { hasCode } from "../../shared/errors.js";
import { syncDirectory, syncFile } from "./files.js";

/** The write-ahead log files of a RocksDB directory, oldest first. */
export async function listLogs(directory: string): Promise<{ name: string; number: number }[]> {
  return (await readdir(directory))
    .filter((name) => /^\d+\.log$/.test(name))
    .map((name) => ({ name, number: Number.parseInt(name, 10) }))
    .sort((a, b) => a.number - b.number);
}

/** Changes whenever a writer adds or removes a data file. */
export async function manifestStamp(directory: string): Promise<string> {
  const name = (await readFile(join(directory, "CURRENT"), "utf8")).trim();
  return `${name} ${(await stat(join(directory, name))).size}`;
}

/**
 * The fsync that the binding lacks. A write has reached the kernel when it resolves, so syncing
 * the log files from outside makes it durable.
 */
export class LogSyncer {
  readonly #directory: string;
  #newestSynced = -1;
  #running: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** A sync under way may have missed the caller's write, so callers share the one after it. */
  sync(): Promise<void> {
    this.#queued ??= this.#running.then(() => {
      this.#queued = undefined;
      this.#running = this.#syncLogs();
      return this.#running;
    });
    return this.#queued;
  }

  async idle(): Promise<void> {
    await (this.#queued ?? this.#running).catch(ignore);
  }

  async #syncLogs(): Promise<void> {
    const logs = (await listLogs(this.#directory)).filter(
      (log) => log.number >= this.#newestSynced,
    );
    for (const { name } of logs) {
      await syncFile(join(this.#directory, name)).catch((error: unknown) => {
        // RocksDB deletes a log only once its rows are in synced table files.
        if (!hasCode(error, "ENOENT")) throw error;
      });
    }
    const newest = logs.at(-1);
    if (!newest) throw new Error("the write-ahead log has disappeared");
    if (newest.number > this.#newestSynced) await syncDirectory(this.#directory);
    this.#newestSynced = newest.number;
  }
}
