import type { Command } from "commander";
import type { Database } from "../../index.js";
import { abortable } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import { note, stderrLogger } from "./output.js";

export interface ModuleFlags {
  readonly module?: readonly string[];
}

export function withModuleFlag(command: Command): Command {
  return command.option(
    "--module <MANIFEST>",
    "run this module beside the command; may be repeated",
    (path: string, earlier: string[] = []) => [...earlier, path],
  );
}

/** Loads each `--module`. A faulty one stops nothing: it is logged, and its error returned. */
export async function loadModules(db: Database, flags: ModuleFlags): Promise<unknown[]> {
  const failures: unknown[] = [];
  for (const manifest of flags.module ?? []) {
    try {
      const { name, cursor } = await db.modules.load(manifest);
      note(`Starting module ${name} from slot ${cursor.slot}.`);
    } catch (error) {
      stderrLogger.warn(`going on without a module: ${messageOf(error)}`);
      failures.push(error);
    }
  }
  return failures;
}

/** Waits until each module has caught up or is parked, and returns the errors of the parked. */
export async function awaitModules(db: Database, signal: AbortSignal): Promise<unknown[]> {
  const waits = db.modules.list().map(({ name }) => db.modules.caughtUp(name));
  if (waits.length === 0) return [];
  const results = await abortable(Promise.allSettled(waits), signal);
  return results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
}

/** Reloads every module, parked or not, on each SIGHUP. Returns the function that ends that. */
export function reloadModulesOnHangup(db: Database): () => void {
  const reload = (): void => {
    for (const { name } of db.modules.list()) {
      db.modules.reload(name).then(
        () => stderrLogger.info(`reloaded module ${name}`),
        (error: unknown) => stderrLogger.warn(`cannot reload module ${name}: ${messageOf(error)}`),
      );
    }
  };
  if (db.modules.list().length > 0) process.on("SIGHUP", reload);
  return () => void process.off("SIGHUP", reload);
}
