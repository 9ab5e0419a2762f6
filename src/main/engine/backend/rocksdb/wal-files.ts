import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { VerityError } from "../../../../shared/errors.js";

interface Log {
  readonly name: string;
  readonly number: number;
}

/** A place in the write-ahead log: all of the logs before `log`, and so many bytes of that one. */
export interface LogPosition {
  readonly log: number;
  readonly bytes: number;
}

/** Where the log and the manifest stop being whole, after a power cut. */
export interface TornTails {
  readonly log: LogPosition | undefined;
  readonly manifestBytes: number | undefined;
}

export const corruptFile = (path: string, problem: string): VerityError =>
  new VerityError("DATABASE_CORRUPT", `${path}: ${problem}`);

export const logName = (log: number): string => `${String(log).padStart(6, "0")}.log`;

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
