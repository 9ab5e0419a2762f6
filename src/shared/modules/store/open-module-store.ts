import { requireInteger } from "../../errors.js";
import { storePath } from "./paths.js";
import type { Compaction } from "./store-writer.js";
import type { LocalStore } from "./types.js";
import { packChanges } from "./undo-record.js";
import { type Changes, WriteBuffer } from "./write-buffer.js";

// Modules import their helpers from the same entry point as this file, and need none of the rest.
// So that is loaded on demand.

/** Where a store lives and how much it may hold. */
export interface ModuleStoreOptions {
  /** The folder of the store's file, created if missing. */
  readonly directory: string;
  /** A plain file name, to which `.mdb` is added. */
  readonly name: string;
  /** The most bytes of keys and values together. */
  readonly maxStateBytes: number;
}

/** A store with no chain behind it. Its operations run in turn, so none may await another. */
export interface ModuleStore {
  /** Commits the writes of `work` durably, or none of them if it throws or returns an error. */
  transaction<T>(work: (store: LocalStore) => T | Promise<T>): Promise<T>;
  /** The committed bytes of keys and values. */
  usedBytes(): Promise<number>;
  /** Copies the committed state to a new file. */
  backup(destination: string): Promise<void>;
  /** Gives free pages back to the file system. */
  compact(): Promise<Compaction>;
  /** Finishes the queued operations and releases the store. */
  close(): Promise<void>;
}

/** Opens or creates a store. Refuses one that is damaged or open elsewhere. */
export async function openModuleStore(options: ModuleStoreOptions): Promise<ModuleStore> {
  const quota = requireInteger("maxStateBytes", options.maxStateBytes);
  const path = storePath(options.directory, options.name);
  const { StoreWriter } = await import("./store-writer.js");
  const writer = await StoreWriter.open(path);
  return {
    transaction: (work) =>
      writer.enqueue(async (file) => {
        const { usedBytes, undo } = file.summary();
        const buffer = new WriteBuffer(file, usedBytes, quota);
        // With automatic undo, this edit is reverted along with the module's last block.
        const replaced: Changes | undefined = undo && new Map();
        const result = await buffer.transact(work, replaced);
        const entries = replaced && [{ replaced: packChanges(replaced) }];
        if (buffer.changes.size > 0) file.commit(buffer.changes, undefined, entries);
        return result;
      }),
    usedBytes: () => writer.enqueue((file) => file.summary().usedBytes),
    backup: (destination) => writer.backup(destination),
    compact: () => writer.compact(),
    close: () => writer.close(),
  };
}

/** Deletes a module's store for good, damaged or not. Refuses one that is in use. */
export async function purgeModuleStore(directory: string, name: string): Promise<void> {
  const { purgeStore } = await import("./maintenance.js");
  await purgeStore(directory, name);
}
