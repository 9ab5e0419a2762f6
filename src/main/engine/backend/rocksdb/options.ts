import type Binding from "rocksdb-native";
import { MIB } from "../../../../shared/constants.js";
import { loadNative } from "../../../../shared/installation.js";
import type { Logger } from "../../../../shared/telemetry.js";
import type { FamilySpec } from "../backend.js";

export const RocksDB = loadNative<typeof Binding>("rocksdb-native");
export type RocksDB = Binding;

/**
 * `pinned` is read-only, through a temporary folder that keeps the logs that a writer deletes.
 * `salvage` is read-only and skips damage in the log, so it may show parts of several commits.
 */
export type OpenMode = "create" | "read-write" | "read-only" | "pinned" | "salvage";

export const isReadOnly = (mode: OpenMode): boolean => mode !== "create" && mode !== "read-write";

/** Most of the usual 1,024 descriptors are left to the node's sockets. */
const MAX_OPEN_FILES = 384;

/** RocksDB settings. None changes what is stored or when it is durable. */
export interface RocksDbTuning {
  /**
   * The size of a memtable of any table but `block_proofs`. Smaller ones are flushed more
   * often. Together they hold little more than the log does. Default 4 MiB.
   */
  readonly smallMemtableBytes: number;
  /**
   * The tables are flushed after this many bytes of log, which lets the log go. More means fewer
   * flushes, but more disk and a slower start after a crash. Default 8 MiB.
   */
  readonly logBytes: number;
  /**
   * Whether snapshots go to blob files, which compaction never rewrites. Without them a read takes
   * one step less. Default true.
   */
  readonly blobFiles: boolean;
  /**
   * Whether each table of small rows keeps up to 32 MiB of its blocks in memory, for faster
   * repeated reads. Default true.
   */
  readonly blockCache: boolean;
}

export interface RocksDbSettings extends RocksDbTuning {
  /** Told when a flush or a compaction fails. */
  readonly logger?: Logger;
}

export const DEFAULT_ROCKSDB_TUNING: RocksDbTuning = {
  smallMemtableBytes: 4 * MIB,
  logBytes: 8 * MIB,
  blobFiles: true,
  blockCache: true,
};

function columnFamily({ name, workload }: FamilySpec, tuning: RocksDbSettings): object {
  return new RocksDB.ColumnFamily(name, {
    writeBufferSize: workload === "bulk" ? 32 * MIB : tuning.smallMemtableBytes,
    maxWriteBufferNumber: workload === "bulk" ? 2 : 3,
    enableBlobFiles: tuning.blobFiles && workload !== "small",
    minBlobSize: 4096,
    blobFileSize: 256 * MIB,
    // Proofs expire in write order, so whole files are deleted and no data needs to be moved.
    enableBlobGarbageCollection: false,
    blockCache: tuning.blockCache && workload === "small",
    tableCacheIndexAndFilterBlocks: false,
  });
}

export function rocksDbOptions(
  families: readonly FamilySpec[],
  mode: OpenMode,
  tuning: RocksDbSettings,
  fileCount: number,
): object {
  const modes = RocksDB.constants.walRecoveryMode;
  return {
    columnFamily: columnFamily({ name: "default", workload: "small" }, tuning),
    columnFamilies: families
      .filter(({ name }) => name !== "default")
      .map((family) => columnFamily(family, tuning)),
    readOnly: isReadOnly(mode),
    // If these were always on, a directory that lost its CURRENT file would open as an empty
    // database.
    createIfMissing: mode === "create",
    createMissingColumnFamilies: mode === "create",
    // The default would silently drop everything after a damaged record.
    walRecoveryMode:
      mode === "salvage" ? modes.SKIP_ANY_CORRUPTED_RECORDS : modes.TOLERATE_CORRUPTED_TAIL_RECORDS,
    // With no limit, a reader opens every table file up front, so compaction cannot delete one
    // first.
    maxOpenFiles: isReadOnly(mode) && fileCount <= MAX_OPEN_FILES ? -1 : MAX_OPEN_FILES,
    maxFileOpeningThreads: 2,
  };
}
