import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { ignore, SharedRun } from "../../../shared/async.js";
import { hasCode, VerityError } from "../../../shared/errors.js";
import { syncDirectory, syncFile } from "../../files/sync.js";
import { whenDescriptorsAllow } from "../descriptors.js";
import { checkRecords, type LogExtent } from "./log-records.js";

interface Log {
  readonly name: string;
  readonly number: number;
}

/** The write-ahead log files of a RocksDB directory, oldest first. */
export async function listLogs(directory: string): Promise<Log[]> {
  return (await readdir(directory))
    .filter((name) => /^\d+\.log$/.test(name))
    .map((name) => ({ name, number: Number.parseInt(name, 10) }))
    .sort((a, b) => a.number - b.number);
}

export async function manifestName(directory: string): Promise<string> {
  return (await readFile(join(directory, "CURRENT"), "utf8")).trim();
}

/** Changes whenever a writer adds or removes a data file. */
export async function manifestStamp(directory: string): Promise<string> {
  const name = await manifestName(directory);
  return `${name} ${(await stat(join(directory, name))).size}`;
}

/** Refuses the damage that RocksDB's recovery would pass over as a torn tail. */
export async function checkLogs(directory: string): Promise<void> {
  // A running writer may have retired the file. If it was needed, the open says so.
  const checkIfPresent = (name: string): Promise<LogExtent | undefined> =>
    checkRecords(join(directory, name)).catch((error: unknown) => {
      if (hasCode(error, "ENOENT")) return undefined;
      throw error;
    });
  const manifest = await manifestName(directory);
  if (/^MANIFEST-\d+$/.test(manifest)) await checkIfPresent(manifest);

  let torn: { name: string; sequence: bigint } | undefined;
  for (const { name } of await listLogs(directory)) {
    const { firstSequence, tornAtSequence } = (await checkIfPresent(name)) ?? {};
    if (torn && firstSequence !== undefined && firstSequence > torn.sequence) {
      const message = `${join(directory, torn.name)} has lost commits that ${name} builds on`;
      throw new VerityError("DATABASE_CORRUPT", message);
    }
    if (firstSequence !== undefined) torn = undefined;
    if (tornAtSequence !== undefined) torn = { name, sequence: tornAtSequence };
  }
}

/**
 * The fsync that the binding lacks. A write has reached the kernel when it resolves, so syncing
 * the log files from outside makes it durable.
 */
export function logSyncs(directory: string): SharedRun {
  let known: Log | undefined;
  const syncLog = ({ name }: Log): Promise<void> =>
    syncFile(join(directory, name)).catch((error: unknown) => {
      // RocksDB deletes a log only once its rows are in synced table files.
      if (!hasCode(error, "ENOENT")) throw error;
    });
  async function syncLogs(): Promise<void> {
    // Mostly there is no newer log, so the known one does not wait for the listing.
    const listing = listLogs(directory);
    listing.catch(ignore);
    if (known) await syncLog(known);
    const logs = await listing;
    if (logs.length === 0) throw new Error("the write-ahead log has disappeared");
    if (logs.at(-1)?.number === known?.number) return;
    // The known one again, for the last time: a write may have gone to it since its sync began.
    for (const log of logs) if (log.number >= (known?.number ?? 0)) await syncLog(log);
    await syncDirectory(directory);
    known = logs.at(-1);
  }
  return new SharedRun(() => whenDescriptorsAllow(syncLogs));
}
