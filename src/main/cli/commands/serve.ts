import { once } from "node:events";
import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { type DatabaseFlags, withDatabaseFlags, withKeepProofsFlag, writing } from "../database.js";
import { defineCommand, printReport } from "../define.js";
import {
  loadModules,
  type ModuleFlags,
  reloadModulesOnHangup,
  withModuleFlag,
} from "../modules.js";
import { runningServer, type ServerFlags, servingHttp, withServerFlags } from "../server.js";

interface ServeFlags extends DatabaseFlags, ModuleFlags, ServerFlags {
  readonly json?: boolean;
}

async function serveUntil(signal: AbortSignal, db: Database, flags: ServeFlags): Promise<void> {
  await loadModules(db, flags);
  await servingHttp(db, flags, {}, async (address) => {
    const stopReloading = reloadModulesOnHangup(db);
    printReport({ json: address, text: `Listening on ${address.url}` }, flags.json);
    if (!signal.aborted) await once(signal, "abort");
    stopReloading();
  });
}

function serve(flags: ServeFlags): Promise<void> {
  return runningServer((signal) =>
    writing(flags, (db) => serveUntil(signal, db, flags), { workers: 1 }),
  );
}

export function addServe(program: Command): void {
  const command = defineCommand(program, {
    usage: "serve",
    summary: "answer the HTTP routes and /metrics until Ctrl-C; holds the writer's lock",
    example: "serve --datadir ./data --port 5052",
  });
  withServerFlags(withModuleFlag(withKeepProofsFlag(withDatabaseFlags(command)))).action(serve);
}
