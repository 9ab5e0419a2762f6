import { resolve } from "node:path";
import pLimit from "p-limit";
import { VerityError } from "../../shared/errors.js";
import type { Compaction } from "../../shared/module-store/store-writer.js";
import type { ChainFeed } from "../chain/feed.js";
import type { Logger } from "../telemetry/logger.js";
import { Follower } from "./follower.js";
import { readManifest } from "./manifest.js";
import type { Modules } from "./modules.js";
import type { ModuleStatus } from "./status.js";
import { StoreThread } from "./store-thread.js";
import { ModuleStores } from "./stores.js";

/** Each module takes two threads. */
const MAX_MODULES = 64;
const MAX_QUEUED_OPERATIONS = 256;

export interface ModuleHostOptions {
  /** Absent for a database in memory. */
  readonly datadir?: string;
  readonly readOnly: boolean;
  readonly feed: ChainFeed;
  readonly logger: Logger;
}

interface LoadedModule {
  readonly manifestPath: string;
  readonly store: StoreThread;
  follower: Follower;
}

export class ModuleHost implements Modules {
  readonly #loaded = new Map<string, LoadedModule>();
  readonly #queue = pLimit(1);
  readonly #datadirStores: ModuleStores | undefined;
  #closing: Promise<void> | undefined;
  readonly #options: ModuleHostOptions;

  constructor(options: ModuleHostOptions) {
    this.#options = options;
    const { datadir } = options;
    this.#datadirStores = datadir === undefined ? undefined : new ModuleStores(resolve(datadir));
  }

  load(manifestPath: string): Promise<ModuleStatus> {
    return this.#inTurn(async () => {
      const stores = this.#writableStores();
      const manifest = await readManifest(manifestPath);
      if (this.#loaded.has(manifest.name)) {
        throw new VerityError("INVALID_ARGUMENT", `module ${manifest.name} is loaded already`);
      }
      if (this.#loaded.size >= MAX_MODULES) {
        throw new VerityError("LIMIT_EXCEEDED", `at most ${MAX_MODULES} modules can be loaded`);
      }
      const store = await StoreThread.open(stores.pathOf(manifest.name));
      const follower = new Follower(manifest, store, this.#options.feed, this.#options.logger);
      this.#loaded.set(manifest.name, { manifestPath: resolve(manifestPath), store, follower });
      return follower.status();
    });
  }

  reload(name: string): Promise<ModuleStatus> {
    return this.#inTurn(async () => {
      const module = this.#find(name);
      // Read first, so that a faulty manifest leaves the running version alone.
      const manifest = await readManifest(module.manifestPath);
      if (manifest.name !== name) {
        const message = `${module.manifestPath}: name is now "${manifest.name}", not "${name}"`;
        throw new VerityError("INVALID_MANIFEST", message);
      }
      await module.follower.stop();
      const { feed, logger } = this.#options;
      module.follower = new Follower(manifest, module.store, feed, logger);
      return module.follower.status();
    });
  }

  remove(name: string): Promise<void> {
    return this.#inTurn(() => this.#unload(name));
  }

  list(): ModuleStatus[] {
    return Array.from(this.#loaded.values(), ({ follower }) => follower.status());
  }

  async caughtUp(name?: string): Promise<void> {
    this.#requireOpen();
    const modules = name === undefined ? [...this.#loaded.values()] : [this.#find(name)];
    if (modules.length === 0) return;
    await this.#options.feed.sync();
    await Promise.all(modules.map(({ follower }) => follower.caughtUp()));
  }

  backup(name: string, destination: string): Promise<void> {
    return this.#inTurn(
      () =>
        this.#loaded.get(name)?.store.backup(destination) ??
        this.#stores().backup(name, destination),
    );
  }

  compact(name: string): Promise<Compaction> {
    return this.#inTurn(
      () => this.#loaded.get(name)?.store.compact() ?? this.#writableStores().compact(name),
    );
  }

  purge(name: string): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#loaded.has(name)) {
        throw new VerityError("DATABASE_LOCKED", `module ${name} is loaded; remove it first`);
      }
      await this.#writableStores().purge(name);
    });
  }

  /** Call it before the chain store closes. */
  close(): Promise<void> {
    this.#closing ??= this.#queue(async () => {
      await Promise.all(Array.from(this.#loaded.keys(), (name) => this.#unload(name)));
    });
    return this.#closing;
  }

  async #unload(name: string): Promise<void> {
    const { follower, store } = this.#find(name);
    await follower.stop();
    this.#loaded.delete(name);
    await store.close();
  }

  async #inTurn<T>(work: () => Promise<T>): Promise<T> {
    this.#requireOpen();
    if (this.#queue.pendingCount < MAX_QUEUED_OPERATIONS) return this.#queue(work);
    throw new VerityError("BUSY", `${MAX_QUEUED_OPERATIONS} module operations are waiting`);
  }

  #requireOpen(): void {
    if (this.#closing) throw new VerityError("CLOSED", "the database is closed");
  }

  #find(name: string): LoadedModule {
    const module = this.#loaded.get(name);
    if (module) return module;
    throw new VerityError("NOT_FOUND", `no module named ${JSON.stringify(name)} is loaded`);
  }

  #stores(): ModuleStores {
    if (this.#datadirStores) return this.#datadirStores;
    const message = "modules need a datadir for their stores, and this database is in memory";
    throw new VerityError("INVALID_ARGUMENT", message);
  }

  #writableStores(): ModuleStores {
    if (!this.#options.readOnly) return this.#stores();
    throw new VerityError("READ_ONLY", "a read-only database cannot run or change modules");
  }
}
