import type { BlockRef } from "../../shared/bytes.js";
import type { Rewind, RewindOptions } from "../../shared/modules/store/rewind.js";
import type { Compaction } from "../../shared/modules/store/store-writer.js";
import type { ModuleView } from "./module-store-view.js";
import type { ModuleChange } from "./plan-module-changes.js";
import type { ModuleFailure, ModuleStatus, StoredModule } from "./status.js";

/** The module stores of a datadir. Reading works while their modules run, here or elsewhere. */
export interface ModuleStores {
  /** Every store, loaded or not, damaged or not. */
  listStores(): Promise<StoredModule[]>;
  /** The newest commit of a store. Close it when done; up to 32 can be open. */
  openView(name: string): Promise<ModuleView>;
  /** Copies a module's store, loaded or not, to a new file. */
  backup(name: string, destination: string): Promise<void>;
  /** Gives the free pages of a module's store, loaded or not, back to the file system. */
  compact(name: string): Promise<Compaction>;
  /** Deletes the store of a module that is not loaded. */
  purge(name: string): Promise<void>;
  /**
   * Takes a module that is not loaded back to a slot or a block, by its undo records. If they do not
   * reach that far, it throws `NOT_FOUND` and changes nothing.
   */
  rewind(name: string, to: number | BlockRef, options?: RewindOptions): Promise<Rewind>;
}

/** The plug-ins that follow a database's chain. They stop when it closes. */
export interface Modules extends ModuleStores {
  /**
   * Checks the manifest and the store, and starts the module. It does not wait for the module's
   * code, whose failures show in `list`, `caughtUp` and the log.
   */
  load(manifestPath: string): Promise<ModuleStatus>;
  /**
   * Reads the manifest and the code again and starts afresh on the same store, parked or not. If
   * the new version does not load or its `init` fails, this rejects and the old one goes on.
   */
  reload(name: string): Promise<ModuleStatus>;
  /**
   * Makes these the modules that run: it loads the new ones, reloads the others, and removes those
   * that are not listed. A manifest that fails affects no other, and leaves its old version running.
   */
  setManifests(manifestPaths: readonly string[]): Promise<ModuleChange[]>;
  /** Stops a module and keeps its store. */
  remove(name: string): Promise<void>;
  /** The loaded modules. */
  list(): ModuleStatus[];
  /** The manifests whose last load or reload failed. `setManifests` starts the list anew. */
  listFailures(): ModuleFailure[];
  /** Waits until a module, or each one, has handled all that is committed. Rejects if it parks. */
  caughtUp(name?: string): Promise<void>;
}
