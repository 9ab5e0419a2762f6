import { once } from "node:events";
import type { Command } from "commander";
import type { Database, ValidatorNodes } from "../../../index.js";
import { checkNodes, loggerOf, readNodes } from "../common-flags.js";
import { defineCommand, printReport } from "../define-command.js";
import { runServer, type ServerFlags, withHttpServer, withServerFlags } from "../http-server.js";
import { keepModulesLoaded, type ModuleFlags, withModuleFlag } from "../load-modules.js";
import {
  type DatabaseFlags,
  withDatabaseFlags,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";

interface ServeFlags extends DatabaseFlags, ModuleFlags, ServerFlags {
  readonly json?: boolean;
}

async function serveUntil(
  signal: AbortSignal,
  db: Database,
  flags: ServeFlags,
  nodes: ValidatorNodes | undefined,
): Promise<void> {
  checkNodes(db, nodes);
  const stopReloading = await keepModulesLoaded(db, flags);
  await withHttpServer(db, flags, { nodes }, async (address) => {
    printReport({ json: address, text: `Listening on ${address.url}` }, flags.json);
    if (!signal.aborted) await once(signal, "abort");
  }).finally(stopReloading);
}

function serve(flags: ServeFlags): Promise<void> {
  // It says for itself where it listens, so the line about opening is left to `debug`.
  const logger = loggerOf(flags, (message) => !message.startsWith("opened "));
  return runServer(async (signal) => {
    const nodes = await readNodes(flags);
    await withWriter(flags, (db) => serveUntil(signal, db, flags, nodes), { workers: 1, logger });
  });
}

export function addServe(program: Command): void {
  const command = defineCommand(program, {
    usage: "serve",
    summary: "answer the HTTP routes, /metrics and the page until Ctrl-C; holds the writer's lock",
    example: "serve --datadir ./data --port 5052",
  });
  withServerFlags(withModuleFlag(withKeepProofsFlag(withDatabaseFlags(command)))).action(serve);
}
