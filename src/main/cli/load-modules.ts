import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import type { Database, ModuleChange } from "../../index.js";
import { abortable, ignore, SharedRun } from "../../shared/async/promises.js";
import { causeOf, hasCode, messageOf, VerityError } from "../../shared/errors.js";
import { reasonOf } from "../../shared/files/read-file.js";
import { collectValues } from "./define-command.js";
import { printStderr } from "./format-report.js";
import { ProgressBar } from "./progress-bar.js";

/** A Rust module's folder has a Cargo.toml beside its manifest. */
const isManifestName = (name: string): boolean => /\.toml$/i.test(name) && name !== "Cargo.toml";

/** The `.toml` files of a folder, and the `module.toml` of each folder in it. */
function manifestsIn(path: string): string[] {
  try {
    return readdirSync(path)
      .filter((name) => !name.startsWith("."))
      .sort()
      .flatMap((name) => {
        const inside = join(path, name, "module.toml");
        if (existsSync(inside)) return inside;
        return isManifestName(name) ? join(path, name) : [];
      });
  } catch (error) {
    throw new VerityError("INVALID_MANIFEST", `cannot read ${path}: ${reasonOf(error)}`);
  }
}

/** Gives the function that lists the manifests that these files and folders hold at that moment. */
export function manifestLister(paths: readonly string[]): () => string[] {
  const folders = new Map(
    paths.filter((path) => statSync(path).isDirectory()).map((path) => [path, manifestsIn(path)]),
  );
  return () =>
    paths.flatMap((path) => {
      if (!folders.has(path)) return existsSync(path) ? path : [];
      // If a whole folder is gone, its manifests fail to load, and so their modules run on.
      if (existsSync(path)) folders.set(path, manifestsIn(path));
      return folders.get(path) ?? [];
    });
}

const REDRAW_MS = 200;

export interface ModuleFlags {
  readonly module?: readonly string[];
}

export function withModuleFlag(command: Command): Command {
  return command.option(
    "--module <MANIFESTS>",
    "run the module of this manifest, or those in this folder, which a running node reads again on SIGHUP; may be repeated",
    collectValues,
  );
}

/** Runs the modules that `--module` names now, and says what changed. */
async function applyManifests(db: Database, paths: readonly string[]): Promise<ModuleChange[]> {
  const { modules, logger } = db;
  const changes = await modules.setManifests(paths);
  for (const change of changes) {
    if (change.outcome === "failed")
      logger.warn(`a module failed, and the rest goes on: ${change.error.message}`);
    else if (change.outcome !== "loaded") printStderr(`${change.outcome} module ${change.name}`);
    else printStderr(`Starting module ${change.name} from slot ${change.cursor?.slot}.`);
  }
  return changes;
}

/** Loads each `--module` for a command that ends. A wrong path throws, and other faults are returned. */
export async function loadModules(
  db: Database,
  { module = [] }: ModuleFlags,
): Promise<VerityError[]> {
  if (module.length === 0) return [];
  const changes = await applyManifests(db, manifestLister(module)());
  const named = new Set(module.map((path) => resolve(path)));
  return changes.flatMap((change) => {
    if (change.outcome !== "failed") return [];
    if (named.has(change.manifestPath) && hasCode(causeOf(change.error), "NOT_FOUND"))
      throw change.error;
    return change.error;
  });
}

/** Loads each `--module`, and reads them all again on each SIGHUP. Returns the function that ends that. */
export async function keepModulesLoaded(
  db: Database,
  { module = [] }: ModuleFlags,
): Promise<() => void> {
  if (module.length === 0) return ignore;
  const listManifests = manifestLister(module);
  const loading = new SharedRun(async () => {
    try {
      await applyManifests(db, listManifests());
    } catch (error) {
      if (!hasCode(error, "CLOSED"))
        db.logger.warn(`the modules stay as they were: ${messageOf(error)}`);
    }
  });
  const load = (): Promise<void> => loading.run();
  process.on("SIGHUP", load);
  await load();
  return () => void process.off("SIGHUP", load);
}

/** Draws how far the modules have caught up, until the returned function is called. */
function showCatchingUp({ modules }: Database): () => void {
  const slotsLeft = (): number => modules.list().reduce((sum, { lagSlots }) => sum + lagSlots, 0);
  const total = slotsLeft();
  const bar = new ProgressBar(total || undefined);
  const timer = setInterval(() => {
    const places = modules.list().map(({ name, cursor }) => `${name} at slot ${cursor.slot}`);
    bar.update(Math.max(0, total - slotsLeft()), places.join(", "));
  }, REDRAW_MS);
  return () => {
    clearInterval(timer);
    bar.stop();
  };
}

/** Waits until each module has caught up or is parked, and returns the errors of the parked. */
export async function awaitModules(db: Database, signal: AbortSignal): Promise<unknown[]> {
  const waits = db.modules.list().map(({ name }) => db.modules.caughtUp(name));
  if (waits.length === 0) return [];
  const results = await abortable(Promise.allSettled(waits), signal).finally(showCatchingUp(db));
  return results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
}
