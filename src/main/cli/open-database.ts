import { type Command, InvalidArgumentError } from "commander";
import { type Database, type OpenOptions, openDatabase } from "../../index.js";
import { onCode, retry } from "../../shared/async/retry.js";
import { stderrLogger } from "./format-report.js";

export interface DatabaseFlags {
  readonly datadir: string;
  readonly genesis?: string;
  readonly keepProofs?: OpenOptions["keepProofs"];
}

/** Each try starts from the writer's newest files, so only a very long read needs several. */
const READ_ATTEMPTS = 10;

const DATADIR_FLAG = "--data-dir, --datadir <DIR>";
const GENESIS_FLAG = [
  "--genesis <FILE>",
  "refuse a database of any chain but this config.yaml's",
] as const;

export function withDatadirFlag(command: Command, help = "the database's directory"): Command {
  return command.requiredOption(DATADIR_FLAG, help);
}

export function withDatabaseFlags(command: Command): Command {
  return withDatadirFlag(command).option(...GENESIS_FLAG);
}

/** For a command that can also work on files, without a datadir. */
export function withOptionalDatabaseFlags(command: Command): Command {
  return command.option(DATADIR_FLAG, "the database that IDs refer to").option(...GENESIS_FLAG);
}

function slotsOrAll(text: string): OpenOptions["keepProofs"] {
  if (text === "all") return text;
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a number of slots, in digits alone, or all.");
}

export function withKeepProofsFlag(command: Command): Command {
  return command.option(
    "--keep-proofs <SLOTS>",
    "from now on keep this many slots of proofs (21600 at the least), or all",
    slotsOrAll,
  );
}

/** Opens the database for writing, runs `use`, and closes it. */
export async function withWriter<T>(
  { datadir, genesis, keepProofs }: DatabaseFlags,
  use: (db: Database) => Promise<T>,
  options: Partial<OpenOptions> = {},
): Promise<T> {
  // A command says for itself what it found, so the line about opening is left out.
  const logger = { ...stderrLogger, info: stderrLogger.debug };
  const defaults = { datadir, genesis, verifier: "none", workers: 0, logger };
  const db = await openDatabase({ ...defaults, keepProofs, create: "never", ...options });
  logger.info = stderrLogger.info;
  try {
    return await use(db);
  } finally {
    await db.close();
  }
}

/** Starts a read again if a running writer's compaction deletes a file that it needs. */
export function retryIfChanged<T>(read: () => Promise<T>): Promise<T> {
  return retry(read, { shouldRetry: onCode("DATABASE_CHANGED", READ_ATTEMPTS) });
}

/** For a command that reads every row once, and so would fill a cache in vain. */
export const WITHOUT_CACHE: Partial<OpenOptions> = { tuning: { blockCache: false } };

/** Opens the database read-only, runs `use`, and closes it. */
export function withReader<T>(
  flags: DatabaseFlags,
  use: (db: Database) => Promise<T>,
  options: Partial<OpenOptions> = {},
): Promise<T> {
  return retryIfChanged(() => withWriter(flags, use, { ...options, readOnly: true }));
}
