import { rm } from "node:fs/promises";
import type { BlockRef } from "../../../shared/bytes.js";
import { modulesDirectory } from "../../../shared/modules/store/paths.js";
import type { Backend } from "../backend/backend.js";
import type { ChainInfo } from "../chain/chain-info.js";
import { loadChain } from "../chain/load-chain.js";
import type { CommittedChain } from "../chain/reads/committed-chain.js";
import { forEachProofPage, type SharedReadDeps } from "../chain/reads/shared-proofs.js";
import { createChainStore, readChainStore, type StoreTuning } from "../store/datadir.js";
import { upgradeFormat } from "../store/format-and-chain-identity.js";
import { type Table, tables } from "../store/schema.js";
import { TableReader, WriteBatch } from "../store/tables.js";
import {
  type MaintenanceOptions,
  type ReportProgress,
  runTogether,
  trackProgress,
  workOf,
} from "./progress.js";

/** What a backup holds. */
export interface BackupResult {
  /** The head of the copy. */
  readonly head: BlockRef;
  /** The names of the module stores in it. */
  readonly modules: readonly string[];
  /** The number of signing watermarks in it. Restoring the copy rolls them back to these. */
  readonly watermarks: number;
}

export interface BackupSource {
  readonly backend: Backend;
  readonly chainInfo: ChainInfo;
  readonly committed: CommittedChain;
  /** The datadir, if it is open read-only. */
  readonly readOnlyDatadir: string | undefined;
  readonly tuning: StoreTuning;
  readonly reads: SharedReadDeps;
  /** Copies each module store into another datadir, and returns their names. */
  copyModuleStores(toDatadir: string): Promise<string[]>;
}

type AnyTable = Table<unknown, unknown>;

const { proofs, watermarks, ...otherTables } = tables;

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

/** The proofs go from the old segments to the new ones through the same memory, with the same checksums. */
function copyProofs(
  reads: SharedReadDeps,
  from: TableReader,
  to: Backend,
  advance: ReportProgress,
): Promise<void> {
  return forEachProofPage(reads, from, async (page) => {
    const batch = new WriteBatch();
    for (const { block, aggregate, crc } of page)
      batch.putEncoded(proofs, proofs.key.encode(block), aggregate, crc);
    await to.prepare?.(batch.operations);
    await to.write(batch.operations);
    advance(proofs.name, page.length);
  });
}

/** Copies the module stores, then one commit of the chain, then the watermarks, into a new datadir. */
export async function backUp(
  { backend, chainInfo, committed, readOnlyDatadir, tuning, reads, copyModuleStores }: BackupSource,
  destination: string,
  options: MaintenanceOptions,
): Promise<BackupResult> {
  const advance = trackProgress(workOf(committed.latest), options);
  // A read-only database shows an old commit, which a running writer's modules may have passed.
  const readChain = <T>(read: (reader: TableReader) => Promise<T>): Promise<T> =>
    readOnlyDatadir
      ? readChainStore(readOnlyDatadir, tuning, read)
      : committed.read(({ reader }) => read(reader));
  // Watermarks bypass the chain's commits, so the newest are in the backend alone.
  const readNewest: typeof readChain = (read) =>
    readOnlyDatadir ? readChain(read) : read(new TableReader(backend));

  return createChainStore(destination, tuning, async (copy) => {
    try {
      const modules = await copyModuleStores(destination);
      await readChain((reader) =>
        runTogether(
          advance,
          (advance) => copyProofs(reads, reader, copy, advance),
          async (advance) => {
            for (const table of Object.values(otherTables))
              await copyTable(table as AnyTable, reader, copy, advance);
          },
        ),
      );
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
