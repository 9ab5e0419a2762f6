import { statSync } from "node:fs";
import { abortError, ignore } from "../../shared/async.js";
import type { BlockRef } from "../../shared/bytes.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { backUp } from "../../shared/module-store/backup.js";
import { checkKey, checkPrefix } from "../../shared/module-store/limits.js";
import type { LmdbFile } from "../../shared/module-store/lmdb-file.js";
import { modulesDirectory, storeNames, storePath } from "../../shared/module-store/paths.js";
import type { Compaction } from "../../shared/module-store/store-writer.js";

import { inspectDatadir } from "../store/datadir.js";

export interface StoredModule {
  readonly name: string;
  readonly fileBytes: number;
  readonly usedBytes?: number;
  readonly cursor?: BlockRef | undefined;
  readonly finalized?: BlockRef | undefined;
  /** Why the module was parked, or why its store cannot be read. */
  readonly error?: string | undefined;
}

/** On demand, so that a node without modules never loads LMDB. */
function maintenance(): Promise<typeof import("../../shared/module-store/maintenance.js")> {
  return import("../../shared/module-store/maintenance.js");
}

function checkArgument(check: (text: string) => void, text: string): void {
  try {
    check(text);
  } catch (error) {
    throw new VerityError("INVALID_ARGUMENT", messageOf(error), { cause: error });
  }
}

/** The module stores of a datadir, with no chain. Reading works while their modules run anywhere. */
export class ModuleStores {
  readonly #directory: string;

  constructor(datadir: string) {
    this.#directory = modulesDirectory(datadir);
  }

  pathOf(name: string): string {
    return storePath(this.#directory, name);
  }

  names(): string[] {
    return storeNames(this.#directory);
  }

  async list(): Promise<StoredModule[]> {
    const modules: StoredModule[] = [];
    for (const name of this.names()) {
      const fileBytes = statSync(this.pathOf(name), { throwIfNoEntry: false })?.size ?? 0;
      const details = await this.#read(name, (file) => {
        const { usedBytes, cursor, error } = file.summary();
        return { usedBytes, cursor: cursor?.block, finalized: cursor?.finalized, error };
      }).catch((error: unknown) => ({ error: messageOf(error) }));
      modules.push({ name, fileBytes, ...details });
    }
    return modules;
  }

  async keys(name: string, prefix: string): Promise<string[]> {
    checkArgument(checkPrefix, prefix);
    return this.#read(name, (file) => file.listKeys(prefix));
  }

  async get(name: string, key: string): Promise<Uint8Array | undefined> {
    checkArgument(checkKey, key);
    return this.#read(name, (file) => file.get(key));
  }

  backup(name: string, destination: string): Promise<void> {
    return this.#read(name, (file) => backUp(file, destination));
  }

  async compact(name: string): Promise<Compaction> {
    return (await maintenance()).compactStore(this.#directory, name);
  }

  async purge(name: string): Promise<void> {
    (await maintenance()).purgeStore(this.#directory, name);
  }

  async #read<T>(name: string, read: (file: LmdbFile) => T | Promise<T>): Promise<T> {
    return (await maintenance()).readStore(this.#directory, name, read);
  }
}

/**
 * Copies one committed snapshot of each module store into another datadir, and returns their names.
 * Copy the chain afterwards, from a view opened afterwards, so that it holds every cursor's block.
 */
export async function copyModuleStores(datadir: string, toDatadir: string): Promise<string[]> {
  const source = new ModuleStores(datadir);
  const copy = new ModuleStores(toDatadir);
  const names = source.names();
  for (const name of names) await source.backup(name, copy.pathOf(name));
  return names;
}

/** The module stores of a datadir. The chain is not opened, so this works on one that is refused. */
export async function openModuleStores(datadir: string): Promise<ModuleStores> {
  if ((await inspectDatadir(datadir)) === "empty")
    throw new VerityError("DATABASE_NOT_FOUND", `${datadir} holds no database`);
  return new ModuleStores(datadir);
}

/** Reads every entry of each module store, and returns their names. The first damaged one throws. */
export async function verifyModuleStores(datadir: string, signal?: AbortSignal): Promise<string[]> {
  const stores = new ModuleStores(datadir);
  const names = stores.names();
  for (const name of names) {
    if (signal?.aborted) throw abortError(signal);
    await (await maintenance()).readStore(modulesDirectory(datadir), name, ignore);
  }
  return names;
}
