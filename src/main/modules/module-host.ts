import { resolve } from "node:path";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { InFlight } from "../../shared/async/in-flight.js";
import { ignore } from "../../shared/async/promises.js";
import type { BlockRef } from "../../shared/bytes.js";
import type { SlotTiming } from "../../shared/clock.js";
import { asVerityError, messageOf, requireInteger, VerityError } from "../../shared/errors.js";
import type { Manifest, ModuleServices } from "../../shared/modules/messages.js";
import type { Rewind, RewindOptions } from "../../shared/modules/store/rewind.js";
import type { Compaction } from "../../shared/modules/store/store-writer.js";
import type { Logger } from "../../shared/telemetry.js";
import type { ChainFeed } from "../engine/chain/reads/chain-feed.js";
import { type DeliveryDeps, EventDelivery } from "./event-delivery.js";
import type { ModuleView } from "./module-store-view.js";
import { DatadirStores } from "./module-stores.js";
import { ModuleSupervisor } from "./module-supervisor.js";
import { type ModuleChange, planModuleChanges } from "./plan-module-changes.js";
import type { ModuleFailure, ModuleStatus, StoredModule } from "./status.js";
import type { StoreThread } from "./store-thread.js";
import type { Modules } from "./types.js";

/** Each module takes a thread and a process. */
const MAX_MODULES = 64;
const MAX_MANIFESTS = 1024;
const MAX_QUEUED_OPERATIONS = 256;

export interface ModuleHostDeps {
  /** Absent for a database in memory. */
  readonly datadir?: string;
  readonly readOnly: boolean;
  readonly feed: ChainFeed;
  readonly timing: SlotTiming;
  /** A state's `validators`, as SSZ. */
  readonly registry: Uint8Array;
  readonly logger: Logger;
}

interface RunningModule extends Pick<DeliveryDeps, "store" | "commitLock"> {
  manifestPath: string;
  supervisor: ModuleSupervisor;
}

// These two are loaded on demand, so that a node without modules does not load their libraries.
const readManifest = async (path: string): Promise<Manifest> =>
  (await import("./manifest.js")).readManifest(path);
const openStore = async (path: string, services: ModuleServices): Promise<StoreThread> =>
  (await import("./store-thread.js")).StoreThread.open(path, services);

export class ModuleHost implements Modules {
  readonly #loaded = new Map<string, RunningModule>();
  /** By the manifest's path. */
  readonly #failures = new LRUCache<string, string>({ max: MAX_MANIFESTS });
  readonly #queue = pLimit(1);
  readonly #operations = new InFlight("module operations", 1 + MAX_QUEUED_OPERATIONS);
  readonly #datadirStores: DatadirStores | undefined;
  /** The new version that a reload is trying. */
  #candidate: EventDelivery | undefined;
  #closing: Promise<void> | undefined;
  readonly #deps: ModuleHostDeps;

  constructor(deps: ModuleHostDeps) {
    this.#deps = deps;
    if (deps.datadir === undefined) return;
    this.#datadirStores = new DatadirStores(deps.datadir, (name) => this.#loaded.get(name)?.store);
  }

  load(manifestPath: string): Promise<ModuleStatus> {
    return this.#enqueue(() => this.#noteOutcome(resolve(manifestPath), this.#load(manifestPath)));
  }

  reload(name: string): Promise<ModuleStatus> {
    return this.#enqueue(() => {
      const { manifestPath } = this.#find(name);
      return this.#noteOutcome(manifestPath, this.#reload(name, manifestPath)).catch(
        (error: unknown) => {
          if (!this.#closing) this.#deps.logger.warn(messageOf(error));
          throw error;
        },
      );
    });
  }

  setManifests(manifestPaths: readonly string[]): Promise<ModuleChange[]> {
    return this.#enqueue(async () => {
      this.#writableStores();
      requireInteger("the number of manifests", manifestPaths.length, 0, MAX_MANIFESTS);
      const asError = (error: unknown): VerityError =>
        asVerityError(error, "MODULE_FAILED", "a module failed");
      const listed = new Map<string, string | VerityError>();
      for (const path of manifestPaths)
        listed.set(resolve(path), await readManifest(path).then(({ name }) => name, asError));
      const loaded = new Map(
        [...this.#loaded].map(([name, { manifestPath }]) => [name, manifestPath]),
      );
      const changes: ModuleChange[] = [];
      for (const change of planModuleChanges(listed, loaded)) {
        const { manifestPath } = change;
        this.#requireOpen();
        try {
          if (change.outcome === "removed") await this.#unload(change.name);
          if (change.outcome === "reloaded") await this.#reload(change.name, manifestPath);
          if (change.outcome !== "loaded") changes.push(change);
          else changes.push({ ...change, cursor: (await this.#load(manifestPath)).cursor });
        } catch (error) {
          changes.push({ manifestPath, outcome: "failed", error: asError(error) });
        }
      }
      this.#failures.clear();
      for (const change of changes)
        if (change.outcome === "failed")
          this.#failures.set(change.manifestPath, change.error.message);
      return changes;
    });
  }

  remove(name: string): Promise<void> {
    return this.#enqueue(() => this.#unload(name));
  }

  list(): ModuleStatus[] {
    return Array.from(this.#loaded.values(), ({ supervisor }) => supervisor.status());
  }

  listFailures(): ModuleFailure[] {
    return Array.from(this.#failures.entries(), ([manifestPath, error]) => ({
      manifestPath,
      error,
    })).reverse();
  }

  async caughtUp(name?: string): Promise<void> {
    this.#requireOpen();
    const modules = name === undefined ? [...this.#loaded.values()] : [this.#find(name)];
    if (modules.length === 0) return;
    await this.#deps.feed.sync();
    await Promise.all(modules.map(({ supervisor }) => supervisor.caughtUp()));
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
    return this.#enqueue(() => this.#stores().backup(name, destination));
  }

  compact(name: string): Promise<Compaction> {
    return this.#enqueue(() => this.#writableStores().compact(name));
  }

  purge(name: string): Promise<void> {
    return this.#enqueue(() => this.#writableStores().purge(name));
  }

  rewind(name: string, to: number | BlockRef, options?: RewindOptions): Promise<Rewind> {
    return this.#enqueue(() => this.#writableStores().rewind(name, to, options));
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

  async #noteOutcome(manifestPath: string, loading: Promise<ModuleStatus>): Promise<ModuleStatus> {
    this.#failures.delete(manifestPath);
    return loading.catch((error: unknown) => {
      this.#failures.set(manifestPath, messageOf(error));
      throw error;
    });
  }

  async #load(manifestPath: string): Promise<ModuleStatus> {
    const stores = this.#writableStores();
    const manifest = await readManifest(manifestPath);
    const { name } = manifest;
    if (this.#loaded.has(name))
      throw new VerityError("INVALID_ARGUMENT", `module ${name} is loaded already`);
    if (this.#loaded.size >= MAX_MODULES)
      throw new VerityError("LIMIT_EXCEEDED", `at most ${MAX_MODULES} modules can be loaded`);
    const version = this.#versionOf(manifest);
    const own = {
      store: await openStore(stores.pathOf(name), this.#servicesFor(name)),
      commitLock: pLimit(1),
    };
    const supervisor = new ModuleSupervisor(new EventDelivery({ ...version, ...own }));
    this.#loaded.set(name, { ...own, manifestPath: resolve(manifestPath), supervisor });
    return supervisor.status();
  }

  async #reload(name: string, manifestPath: string): Promise<ModuleStatus> {
    const module = this.#find(name);
    const { store, commitLock, supervisor } = module;
    try {
      const manifest = await readManifest(manifestPath);
      if (manifest.name !== name) {
        const message = `${manifestPath}: name is now "${manifest.name}", not "${name}"`;
        throw new VerityError("INVALID_MANIFEST", message);
      }
      const delivery = new EventDelivery({
        ...this.#versionOf(manifest),
        store,
        commitLock,
      });
      this.#requireOpen();
      this.#candidate = delivery;
      await delivery.takeOver(supervisor.delivery);
      await supervisor.stop();
      module.supervisor = new ModuleSupervisor(delivery);
      module.manifestPath = manifestPath;
      return module.supervisor.status();
    } catch (error) {
      await this.#candidate?.stop();
      this.#requireOpen();
      const old = supervisor.status().state === "parked" ? "stays parked" : "keeps running";
      const message = `module ${name} was not reloaded, and its old version ${old}: ${messageOf(error)}`;
      const code = error instanceof VerityError ? error.code : "MODULE_FAILED";
      throw new VerityError(code, message, { cause: error });
    } finally {
      this.#candidate = undefined;
    }
  }

  #versionOf(manifest: Manifest): Omit<DeliveryDeps, "store" | "commitLock"> {
    const { feed, logger, timing } = this.#deps;
    return { manifest, feed, logger, timing };
  }

  #servicesFor(name: string): ModuleServices {
    const { feed, logger, registry } = this.#deps;
    return {
      log: (level, text) => logger[level](`module ${name}: ${text}`.trimEnd()),
      state: (block) => feed.readState(block),
      validators: () => registry,
    };
  }

  async #unload(name: string): Promise<void> {
    const { supervisor, store, manifestPath } = this.#find(name);
    await supervisor.stop();
    this.#failures.delete(manifestPath);
    this.#loaded.delete(name);
    await this.#stores().closeViews(name);
    await store.close();
  }

  async #enqueue<T>(work: () => Promise<T>): Promise<T> {
    this.#requireOpen();
    return this.#operations.run(() => this.#queue(work));
  }

  #requireOpen(): void {
    if (this.#closing) throw new VerityError("CLOSED", "the database is closed");
  }

  #find(name: string): RunningModule {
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
    if (!this.#deps.readOnly) return this.#stores();
    throw new VerityError("READ_ONLY", "a read-only database cannot run or change modules");
  }
}
