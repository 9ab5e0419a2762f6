import { resolve } from "node:path";
import pLimit from "p-limit";
import { ignore } from "../../shared/async.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import type { Compaction } from "../../shared/module-store/store-writer.js";
import type { Manifest, ModuleServices } from "../../shared/modules/messages.js";
import type { ChainFeed } from "../chain/feed.js";
import type { Logger } from "../telemetry/logger.js";
import { firstCursor } from "./course.js";
import { Delivery, type DeliveryParts } from "./delivery.js";
import { Follower } from "./follower.js";
import type { Modules } from "./modules.js";
import type { ModuleStatus, StoredModule } from "./status.js";
import type { StoreThread } from "./store-thread.js";
import { DatadirStores } from "./stores.js";
import type { ModuleView } from "./view.js";

/** Each module takes a thread and a process. */
const MAX_MODULES = 64;
const MAX_QUEUED_OPERATIONS = 256;

export interface ModuleHostParts {
  /** Absent for a database in memory. */
  readonly datadir?: string;
  readonly readOnly: boolean;
  readonly feed: ChainFeed;
  readonly origin: {
    readonly genesisTime: number;
    readonly constants: { readonly validators: Uint8Array };
  };
  readonly logger: Logger;
}

interface LoadedModule extends Pick<DeliveryParts, "store" | "turn"> {
  readonly manifestPath: string;
  follower: Follower;
}

// These two on demand, so that a node without modules does not load their libraries.
const readManifest = async (path: string): Promise<Manifest> =>
  (await import("./manifest.js")).readManifest(path);
const openStore = async (path: string, services: ModuleServices): Promise<StoreThread> =>
  (await import("./store-thread.js")).StoreThread.open(path, services);

export class ModuleHost implements Modules {
  readonly #loaded = new Map<string, LoadedModule>();
  readonly #queue = pLimit(1);
  readonly #datadirStores: DatadirStores | undefined;
  /** The new version that a reload is trying. */
  #candidate: Delivery | undefined;
  #closing: Promise<void> | undefined;
  readonly #parts: ModuleHostParts;

  constructor(parts: ModuleHostParts) {
    this.#parts = parts;
    if (parts.datadir === undefined) return;
    this.#datadirStores = new DatadirStores(parts.datadir, (name) => this.#loaded.get(name)?.store);
  }

  load(manifestPath: string): Promise<ModuleStatus> {
    return this.#inTurn(async () => {
      const stores = this.#writableStores();
      const manifest = await readManifest(manifestPath);
      const { name } = manifest;
      if (this.#loaded.has(name)) {
        throw new VerityError("INVALID_ARGUMENT", `module ${name} is loaded already`);
      }
      if (this.#loaded.size >= MAX_MODULES) {
        throw new VerityError("LIMIT_EXCEEDED", `at most ${MAX_MODULES} modules can be loaded`);
      }
      const version = await this.#versionOf(manifest);
      const own = {
        store: await openStore(stores.pathOf(name), this.#servicesFor(name)),
        turn: pLimit(1),
      };
      const follower = new Follower(new Delivery({ ...version, ...own }));
      this.#loaded.set(name, { ...own, manifestPath: resolve(manifestPath), follower });
      return follower.status();
    });
  }

  reload(name: string): Promise<ModuleStatus> {
    return this.#inTurn(async () => {
      const module = this.#find(name);
      const { manifestPath, store, turn, follower } = module;
      try {
        const manifest = await readManifest(manifestPath);
        if (manifest.name !== name) {
          const message = `${manifestPath}: name is now "${manifest.name}", not "${name}"`;
          throw new VerityError("INVALID_MANIFEST", message);
        }
        const delivery = new Delivery({ ...(await this.#versionOf(manifest)), store, turn });
        this.#requireOpen();
        this.#candidate = delivery;
        await delivery.takeOver(follower.delivery);
        await follower.stop();
        module.follower = new Follower(delivery);
        return module.follower.status();
      } catch (error) {
        await this.#candidate?.stop();
        this.#requireOpen();
        const old = follower.status().state === "parked" ? "stays parked" : "keeps running";
        const message = `module ${name} was not reloaded, and its old version ${old}: ${messageOf(error)}`;
        this.#parts.logger.warn(message);
        const code = error instanceof VerityError ? error.code : "MODULE_FAILED";
        throw new VerityError(code, message, { cause: error });
      } finally {
        this.#candidate = undefined;
      }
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
    await this.#parts.feed.sync();
    await Promise.all(modules.map(({ follower }) => follower.caughtUp()));
  }

  async listStores(): Promise<StoredModule[]> {
    this.#requireOpen();
    return this.#datadirStores?.listStores() ?? [];
  }

  async openView(name: string): Promise<ModuleView> {
    this.#requireOpen();
    return this.#stores().openView(name);
  }

  backup(name: string, destination: string): Promise<void> {
    return this.#inTurn(() => this.#stores().backup(name, destination));
  }

  compact(name: string): Promise<Compaction> {
    return this.#inTurn(() => this.#writableStores().compact(name));
  }

  purge(name: string): Promise<void> {
    return this.#inTurn(() => this.#writableStores().purge(name));
  }

  /** Call it before the chain store closes. */
  close(): Promise<void> {
    this.#candidate?.stop().catch(ignore);
    this.#closing ??= this.#queue(async () => {
      await this.#datadirStores?.closeViews();
      await Promise.all(Array.from(this.#loaded.keys(), (name) => this.#unload(name)));
    });
    return this.#closing;
  }

  async #versionOf(manifest: Manifest): Promise<Omit<DeliveryParts, "store" | "turn">> {
    const { feed, logger, origin } = this.#parts;
    const first = await firstCursor(feed, manifest);
    return { manifest, feed, logger, genesisTime: origin.genesisTime, first };
  }

  #servicesFor(name: string): ModuleServices {
    const { feed, logger, origin } = this.#parts;
    return {
      log: (level, text) => logger[level](`module ${name}: ${text}`.trimEnd()),
      state: (block) => feed.readState(block),
      validators: () => origin.constants.validators,
    };
  }

  async #unload(name: string): Promise<void> {
    const { follower, store } = this.#find(name);
    await follower.stop();
    this.#loaded.delete(name);
    await this.#stores().closeViews(name);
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

  #stores(): DatadirStores {
    if (this.#datadirStores) return this.#datadirStores;
    const message = "modules need a datadir for their stores, and this database is in memory";
    throw new VerityError("INVALID_ARGUMENT", message);
  }

  #writableStores(): DatadirStores {
    if (!this.#parts.readOnly) return this.#stores();
    throw new VerityError("READ_ONLY", "a read-only database cannot run or change modules");
  }
}
