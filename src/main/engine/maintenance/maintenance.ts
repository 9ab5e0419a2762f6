import type { Backend } from "../backend/backend.js";
import type { CallLimiter } from "../call-limiter.js";
import { checkKeepProofs } from "../chain/history/retention.js";
import type { CommittedChain } from "../chain/reads/committed-chain.js";
import type { SharedReadDeps } from "../chain/reads/shared-proofs.js";
import type { ChainWriter } from "../chain/writes/chain-writer.js";
import { FAMILIES, tables } from "../store/schema.js";
import { type BackupResult, type BackupSource, backUp } from "./backup.js";
import { type ExportOptions, type ExportResult, exportBlocks } from "./export.js";
import type { MaintenanceOptions } from "./progress.js";
import { type VerifyDeps, type VerifyOptions, type VerifyResult, verify } from "./verify.js";

/** The calls of a `Database` that look after its files. */
export interface Maintenance {
  /** Makes every commit so far survive a power cut. Those that move finality do so anyway. */
  flush(): Promise<void>;
  /**
   * Returns the disk space of expired proofs now, which otherwise happens every 1,024 slots. With
   * `keepProofs` it first changes how many are kept, and a smaller number deletes the rest for good.
   */
  prune(options?: { readonly keepProofs?: number | "all" }): Promise<void>;
  /** Compacts every table. */
  compact(): Promise<void>;
  /**
   * Checks every row of the newest commit, and each proof if there is a verifier. The first fault
   * throws `DATABASE_CORRUPT` with its table and key. Imports may go on meanwhile.
   */
  verify(options?: VerifyOptions): Promise<VerifyResult>;
  /**
   * Makes a new or empty directory a datadir with a consistent copy, module stores included.
   * Imports may go on meanwhile. Restoring a copy rolls the signing watermarks back.
   */
  backup(directory: string, options?: MaintenanceOptions): Promise<BackupResult>;
  /**
   * Hands `write` the blocks of one branch, by default the canonical one, as a BlocksByRange response of any length.
   * Throws `RESOURCE_UNAVAILABLE`, before it calls `write`, if the proof of one is not stored.
   */
  exportBlocks(
    write: (response: AsyncIterable<Uint8Array>) => Promise<void>,
    options?: ExportOptions,
  ): Promise<ExportResult>;
  /** The estimated bytes of each table, by name. */
  tableSizes(): Promise<Record<string, number>>;
}

export interface MaintenanceDeps {
  readonly calls: CallLimiter;
  readonly backend: Backend;
  readonly committed: CommittedChain;
  readonly writer: ChainWriter;
  readonly verifying: VerifyDeps;
  readonly backupSource: BackupSource;
  readonly chunks: SharedReadDeps;
}

const MAX_TASKS = 16;
const MAX_FLUSHES = 8192;

export function createMaintenance(deps: MaintenanceDeps): Maintenance {
  const { calls, backend, committed, writer, verifying, backupSource, chunks } = deps;
  const tasks = calls.limit("maintenance calls", MAX_TASKS);
  const flushes = calls.limit("flushes", MAX_FLUSHES);
  const runTask = <Options extends MaintenanceOptions, T>(
    options: Options,
    task: (options: Options) => Promise<T>,
  ): Promise<T> =>
    tasks.call(() => calls.stoppable(options.signal, (signal) => task({ ...options, signal })));
  return {
    flush: () => flushes.write(() => writer.sync()),
    prune: ({ keepProofs } = {}) =>
      tasks.write(async () => {
        checkKeepProofs(keepProofs);
        await (keepProofs === undefined ? writer.sync() : writer.setRetention(keepProofs));
        await backend.compact(tables.proofs.name);
      }),
    compact: () =>
      tasks.write(async () => {
        for (const { name } of FAMILIES) {
          calls.closing.throwIfAborted();
          await backend.compact(name);
        }
      }),
    verify: (given = {}) =>
      runTask(given, (options) => committed.read((commit) => verify(verifying, commit, options))),
    backup: (directory, given = {}) =>
      runTask(given, (options) => backUp(backupSource, directory, options)),
    exportBlocks: (write, given = {}) =>
      runTask(given, (options) =>
        committed.read((commit) => exportBlocks({ committed, chunks }, commit, write, options)),
      ),
    tableSizes: () =>
      committed.read(async () => {
        const sizes: Record<string, number> = {};
        for (const { name } of FAMILIES) sizes[name] = await backend.sizeBytes(name);
        return sizes;
      }),
  };
}
