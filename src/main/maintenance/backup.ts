import { rm } from "node:fs/promises";
import type { BlockRef } from "../../shared/bytes.js";
import { modulesDirectory } from "../../shared/module-store/paths.js";
import type { Backend } from "../backend/backend.js";
import type { Components } from "../chain/database-components.js";
import { loadChain } from "../chain/load-chain.js";
import { copyModuleStores } from "../modules/module-stores.js";
import { createChainStore, readChainStore, type StoreTuning } from "../store/datadir.js";
import { upgradeFormat } from "../store/format-and-chain-identity.js";
import { type Table, tables } from "../store/schema.js";
import { TableReader } from "../store/table-reader.js";
import { WriteBatch } from "../store/write-batch.js";
import { type MaintenanceOptions, type ReportProgress, trackProgress, workOf } from "./progress.js";

/** What a backup holds. */
export interface BackupResult {
  /** The head of the copy. */
  readonly head: BlockRef;
  /** The names of the module stores in it. */
  readonly modules: readonly string[];
  /** The number of signing watermarks in it. Restoring the copy rolls them back to these. */
  readonly watermarks: number;
}

export interface BackupSource extends Pick<Components, "backend" | "chainInfo" | "committed"> {
  readonly datadir?: string;
  readonly readOnly: boolean;
  readonly tuning: StoreTuning;
}

type AnyTable = Table<unknown, unknown>;

const { proofs, watermarks, ...otherTables } = tables;
/** Proofs go first: beside a running writer, pruning removes their oldest files. */
const CHAIN_TABLES = [proofs, ...Object.values(otherTables)] as AnyTable[];

async function copyTable(
  table: AnyTable,
  from: TableReader,
  to: Backend,
  advance: ReportProgress,
): Promise<number> {
  let rows = 0;
  for await (const page of from.scan(table)) {
    const batch = new WriteBatch();
    for (const [key, value] of page) batch.put(table, key, value);
    await to.write(batch.operations);
    rows += page.length;
    advance(table.name, page.length);
  }
  return rows;
}

/** Copies the module stores, then one commit of the chain, then the watermarks, into a new datadir. */
export async function backUp(
  { backend, chainInfo, committed, datadir, readOnly, tuning }: BackupSource,
  destination: string,
  options: MaintenanceOptions,
): Promise<BackupResult> {
  const advance = trackProgress(workOf(committed.latest), options);
  // A read-only database shows an old commit, which a running writer's modules may have passed.
  const reopen = readOnly && datadir;
  const readChain = <T>(read: (reader: TableReader) => Promise<T>): Promise<T> =>
    reopen ? readChainStore(reopen, tuning, read) : committed.read(({ reader }) => read(reader));
  // Watermarks bypass the chain's commits, so the newest are in the backend alone.
  const readNewest: typeof readChain = (read) =>
    reopen ? readChain(read) : read(new TableReader(backend));

  return createChainStore(destination, tuning, async (copy) => {
    try {
      const modules = datadir ? await copyModuleStores(datadir, destination) : [];
      await readChain(async (reader) => {
        for (const table of CHAIN_TABLES) await copyTable(table, reader, copy, advance);
      });
      await upgradeFormat(copy);
      const { head } = (await loadChain(new TableReader(copy), chainInfo)).forkChoice;
      return {
        head: { slot: head.slot, root: head.root },
        modules,
        watermarks: await readNewest((reader) =>
          copyTable(watermarks as AnyTable, reader, copy, advance),
        ),
      };
    } catch (error) {
      await rm(modulesDirectory(destination), { recursive: true, force: true });
      throw error;
    }
  });
}
