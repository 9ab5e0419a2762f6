import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import pLimit from "p-limit";
import { InFlight } from "../../shared/async/in-flight.js";
import { abortError, ignore } from "../../shared/async/promises.js";
import type { BlockRef } from "../../shared/bytes.js";
import { hasCode, messageOf, VerityError } from "../../shared/errors.js";
import { requireIntact } from "../../shared/modules/store/check-integrity.js";
import {
  compactStore,
  openSnapshot,
  purgeStore,
  readStore,
} from "../../shared/modules/store/maintenance.js";
import { modulesDirectory, storeNames, storePath } from "../../shared/modules/store/paths.js";
import { backUp } from "../../shared/modules/store/replace-file.js";
import { type Rewind, type RewindOptions, rewindStore } from "../../shared/modules/store/rewind.js";
import type { SnapshotReader } from "../../shared/modules/store/snapshot.js";
import type { Compaction } from "../../shared/modules/store/store-writer.js";
import { inspectDatadir } from "../engine/store/datadir.js";
import { type ModuleView, viewOf } from "./module-store-view.js";
import type { StoredModule } from "./status.js";
import type { ModuleStores } from "./types.js";

/** Each takes one of the 126 places in a store's table of readers. */
const MAX_VIEWS = 32;

/** A store that this process has open for its module, and has checked. */
interface LoadedStore {
  snapshot(): Promise<SnapshotReader>;
  backup(destination: string): Promise<void>;
  compact(): Promise<Compaction>;
}

export class DatadirStores implements ModuleStores {
  readonly #directory: string;
  readonly #loaded: (name: string) => LoadedStore | undefined;
  readonly #views = new Set<Promise<ModuleView>>();
  readonly #viewLimit = new InFlight("views of module stores", MAX_VIEWS);
  readonly #checks = pLimit(1);
  /** By path, how each file looked when it was last found intact. */
  readonly #intact = new Map<string, string>();

  constructor(datadir: string, loaded = (_name: string): LoadedStore | undefined => undefined) {
    this.#directory = modulesDirectory(resolve(datadir));
    this.#loaded = loaded;
  }

  pathOf(name: string): string {
    return storePath(this.#directory, name);
  }

  names(): string[] {
    return storeNames(this.#directory);
  }

  async listStores(): Promise<StoredModule[]> {
    const modules: StoredModule[] = [];
    for (const name of this.names()) {
      const fileBytes = statSync(this.pathOf(name), { throwIfNoEntry: false })?.size ?? 0;
      try {
        const view = await this.openView(name);
        modules.push({ ...view.status, fileBytes });
        await view.close();
      } catch (error) {
        if (hasCode(error, "BUSY")) throw error;
        modules.push({ name, fileBytes, error: messageOf(error) });
      }
    }
    return modules;
  }

  async openView(name: string): Promise<ModuleView> {
    const release = this.#viewLimit.acquire();
    const forget = (): void => void (this.#views.delete(view) && release());
    const view = this.#snapshot(name).then((snapshot) => viewOf(name, snapshot, forget));
    this.#views.add(view);
    view.catch(forget);
    return view;
  }

  /** Closes the views of one store, or of all. */
  async closeViews(name?: string): Promise<void> {
    for (const opening of [...this.#views]) {
      const view = await opening.catch(ignore);
      if (view && (name ?? view.status.name) === view.status.name) await view.close().catch(ignore);
    }
  }

  async backup(name: string, destination: string): Promise<void> {
    const loaded = this.#loaded(name);
    if (loaded) return loaded.backup(destination);
    await readStore(this.#directory, name, (file) => backUp(file, destination));
  }

  async compact(name: string): Promise<Compaction> {
    return this.#loaded(name)?.compact() ?? compactStore(this.#directory, name);
  }

  async purge(name: string): Promise<void> {
    this.#requireUnloaded(name);
    await purgeStore(this.#directory, name);
  }

  async rewind(name: string, to: number | BlockRef, options: RewindOptions = {}): Promise<Rewind> {
    this.#requireUnloaded(name);
    return rewindStore(this.#directory, name, to, options);
  }

  #requireUnloaded(name: string): void {
    if (this.#loaded(name))
      throw new VerityError("DATABASE_LOCKED", `module ${name} is loaded; remove it first`);
  }

  async #snapshot(name: string): Promise<SnapshotReader> {
    const loaded = this.#loaded(name);
    if (loaded) return loaded.snapshot();
    const check = (path: string): Promise<void> => this.#checks(() => this.#check(path));
    return openSnapshot(this.#directory, name, check);
  }

  /** A check reads the whole file, which is too much for every page of one that has not changed. */
  async #check(path: string): Promise<void> {
    const { ino, size, ctimeNs } = statSync(path, { bigint: true });
    const stamp = `${ino} ${size} ${ctimeNs}`;
    if (this.#intact.get(path) !== stamp) await requireIntact(path);
    this.#intact.set(path, stamp);
  }
}

/** Copies each module store. The chain must be copied from a later commit, to hold their cursors. */
export async function copyModuleStores(datadir: string, toDatadir: string): Promise<string[]> {
  const source = new DatadirStores(datadir);
  const copy = new DatadirStores(toDatadir);
  const names = source.names();
  for (const name of names) await source.backup(name, copy.pathOf(name));
  return names;
}

/** Reads every entry of each module store, and returns their names. The first damaged one throws. */
export async function verifyModuleStores(datadir: string, signal?: AbortSignal): Promise<string[]> {
  const directory = modulesDirectory(datadir);
  const names = storeNames(directory);
  for (const name of names) {
    if (signal?.aborted) throw abortError(signal);
    await readStore(directory, name, ignore);
  }
  return names;
}

/** The module stores of a datadir. The chain is not opened, so this works on one that is refused. */
export async function openModuleStores(datadir: string): Promise<ModuleStores> {
  // A datadir that has lost its chain may still hold module stores.
  const hasStores = existsSync(modulesDirectory(datadir));
  if (!hasStores && (await inspectDatadir(datadir)) !== "database")
    throw new VerityError("DATABASE_NOT_FOUND", `${datadir} holds no database`);
  return new DatadirStores(datadir);
}
