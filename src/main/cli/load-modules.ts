import type { Command } from "commander";
import type { Database } from "../../index.js";
import { abortable, ignore } from "../../shared/async.js";
import { causeOf, hasCode, messageOf } from "../../shared/errors.js";
import { collectValues } from "./define-command.js";
import { printStderr, stderrLogger } from "./format-report.js";
import { ProgressBar } from "./progress-bar.js";

const REDRAW_MS = 200;

export interface ModuleFlags {
  readonly module?: readonly string[];
}

export function withModuleFlag(command: Command): Command {
  return command.option(
    "--module <MANIFEST>",
    "run this module beside the command; may be repeated",
    collectValues,
  );
}

/** Loads each `--module`. A wrong path throws; any other fault is logged, and its error returned. */
export async function loadModules(db: Database, flags: ModuleFlags): Promise<unknown[]> {
  const failures: unknown[] = [];
  for (const manifest of flags.module ?? []) {
    try {
      const { name, cursor } = await db.modules.load(manifest);
      printStderr(`Starting module ${name} from slot ${cursor.slot}.`);
    } catch (error) {
      if (hasCode(error, "INVALID_MANIFEST") && hasCode(causeOf(error), "NOT_FOUND")) throw error;
      stderrLogger.warn(`going on without a module: ${messageOf(error)}`);
      failures.push(error);
    }
  }
  return failures;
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

/** Reloads every module, parked or not, on each SIGHUP. Returns the function that ends that. */
export function reloadModulesOnHangup(db: Database): () => void {
  const reload = (): void => {
    for (const { name } of db.modules.list()) {
      // The host logs a reload that fails.
      db.modules.reload(name).then(() => stderrLogger.info(`reloaded module ${name}`), ignore);
    }
  };
  if (db.modules.list().length > 0) process.on("SIGHUP", reload);
  return () => void process.off("SIGHUP", reload);
}
