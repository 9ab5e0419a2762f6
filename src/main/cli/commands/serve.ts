import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { ignore } from "../../../shared/async.js";
import { messageOf, requireInteger, VerityError } from "../../../shared/errors.js";
import { type DatabaseFlags, withDatabaseFlags, writing } from "../database.js";
import { defineCommand, printReport, wholeNumber } from "../define.js";
import { interruptible } from "../interrupt.js";
import {
  loadModules,
  type ModuleFlags,
  reloadModulesOnHangup,
  withModuleFlag,
} from "../modules.js";
import { CommandError } from "../output.js";

interface ServeFlags extends DatabaseFlags, ModuleFlags {
  readonly host: string;
  readonly port: number;
  readonly json?: boolean;
}

const MAX_CONNECTIONS = 512;
/** How long responses that are under way get to finish after Ctrl-C. */
const GRACE_MS = 2000;

async function listen(db: Database, { host, port }: ServeFlags): Promise<Server> {
  // On demand, so that no other command pays for loading the router.
  const { createHttpHandler } = await import("../../http/handler.js");
  const server = createServer(createHttpHandler(db));
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new CommandError("LISTEN_FAILED", `cannot listen on ${host}: ${messageOf(error)}`);
  });
  return server;
}

async function serveUntil(signal: AbortSignal, db: Database, flags: ServeFlags): Promise<void> {
  await loadModules(db, flags);
  const server = await listen(db, flags);
  const stopReloading = reloadModulesOnHangup(db);
  const { address, family, port } = server.address() as AddressInfo;
  const url = `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
  printReport({ json: { url, host: address, port }, text: `Listening on ${url}` }, flags.json);
  if (!signal.aborted) await once(signal, "abort");
  stopReloading();
  const closed = once(server.close(), "close").catch(ignore);
  await Promise.race([closed, sleep(GRACE_MS, undefined, { ref: false })]);
  server.closeAllConnections();
}

function serve(flags: ServeFlags): Promise<void> {
  requireInteger("--port", flags.port, 0, 65_535);
  // Node takes an empty host for every interface.
  if (!flags.host) throw new VerityError("INVALID_ARGUMENT", "--host must not be empty");
  return interruptible((signal) =>
    writing(flags, (db) => serveUntil(signal, db, flags), { workers: 1 }),
  );
}

export function addServe(program: Command): void {
  const command = defineCommand(program, {
    usage: "serve",
    summary: "answer the HTTP routes and /metrics until Ctrl-C; holds the writer's lock",
    example: "serve --datadir ./data --port 5052",
  });
  withModuleFlag(withDatabaseFlags(command))
    .option("--host <HOST>", "the address to listen on", "127.0.0.1")
    .option("--port <PORT>", "the port; 0 picks a free one", wholeNumber, 5052)
    .action(serve);
}
