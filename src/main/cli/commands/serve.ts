import { once } from "node:events";
import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { defineCommand, printReport } from "../define-command.js";
import { runServer, type ServerFlags, withHttpServer, withServerFlags } from "../http-server.js";
import {
  loadModules,
  type ModuleFlags,
  reloadModulesOnHangup,
  withModuleFlag,
} from "../load-modules.js";
import {
  type DatabaseFlags,
  withDatabaseFlags,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";

interface ServeFlags extends DatabaseFlags, ModuleFlags, ServerFlags {
  readonly json?: boolean;
}

async function serveUntil(signal: AbortSignal, db: Database, flags: ServeFlags): Promise<void> {
  await loadModules(db, flags);
  await withHttpServer(db, flags, {}, async (address) => {
    const stopReloading = reloadModulesOnHangup(db);
    printReport({ json: address, text: `Listening on ${address.url}` }, flags.json);
    if (!signal.aborted) await once(signal, "abort");
    stopReloading();
  });
}

function serve(flags: ServeFlags): Promise<void> {
  return runServer((signal) =>
    withWriter(flags, (db) => serveUntil(signal, db, flags), { workers: 1 }),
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
