import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { type AddressInfo, isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError } from "commander";
import type { Database } from "../../index.js";
import { ignore } from "../../shared/async/promises.js";
import { messageOf } from "../../shared/errors.js";
import { parseAllowedHost } from "../http/host-check.js";
import type { HttpOptions } from "../http/options.js";
import { createHttpHandler } from "../http/routes.js";
import {
  type LogFlags,
  type ValidatorsFlags,
  withLogLevelFlag,
  withValidatorsFlag,
} from "./common-flags.js";
import { wholeNumber } from "./define-command.js";
import { CommandError } from "./format-report.js";
import { withInterrupt } from "./interrupt.js";

export interface ServerFlags extends ValidatorsFlags, LogFlags {
  readonly host: string;
  readonly port: number;
  readonly metricsPort?: number;
  readonly allowHost?: readonly string[];
}

/** Where a server listens, with the ports that it was given in place of 0. */
export interface ServerAddress {
  readonly url: string;
  readonly host: string;
  readonly port: number;
  readonly metricsUrl?: string;
}

const MAX_PORT = 65_535;
const MAX_CONNECTIONS = 512;
/** How long responses that are under way get to finish after Ctrl-C. */
const GRACE_MS = 2000;

function portNumber(text: string): number {
  if (wholeNumber(text) <= MAX_PORT) return Number(text);
  throw new InvalidArgumentError(`Expected a port from 0 to ${MAX_PORT}.`);
}

function hostName(text: string): string {
  // Node takes an empty host for every interface.
  if (text !== "") return text;
  throw new InvalidArgumentError("The host must not be empty.");
}

function addAllowedHosts(text: string, earlier: readonly string[] = []): string[] {
  try {
    return [...earlier, ...text.split(",").map((name) => parseAllowedHost(name.trim()))];
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

export function withServerFlags(command: Command): Command {
  return withLogLevelFlag(withValidatorsFlag(command))
    .option("--host <HOST>", "the address that HTTP listens on", hostName, "127.0.0.1")
    .option(
      "--allow-host <NAME>",
      "on loopback, also answer requests for this name, such as a proxy's; repeatable",
      addAllowedHosts,
    )
    .option("--api-port, --port <PORT>", "the HTTP port; 0 picks a free one", portNumber, 5052)
    .option("--metrics-port <PORT>", "also answer /metrics, and it alone, here", portNumber);
}

/** Runs a server from start to stop, with a signal that Ctrl-C aborts. SIGHUP never ends it. */
export function runServer<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  process.on("SIGHUP", ignore);
  return withInterrupt(work);
}

function addressOf(server: Server): ServerAddress {
  const { address, family, port } = server.address() as AddressInfo;
  const url = `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
  return { url, host: address, port };
}

async function close(server: Server): Promise<void> {
  const closed = once(server.close(), "close").catch(ignore);
  await Promise.race([closed, sleep(GRACE_MS, undefined, { ref: false })]);
  server.closeAllConnections();
}

/** Answers the HTTP routes for as long as `use` runs. */
export async function withHttpServer<T>(
  db: Database,
  { host, port, metricsPort, allowHost = [] }: ServerFlags,
  options: HttpOptions,
  use: (address: ServerAddress) => Promise<T>,
): Promise<T> {
  const servers: Server[] = [];
  const listen = async (at: number, listener: RequestListener): Promise<ServerAddress> => {
    const server = createServer({ requireHostHeader: false }, listener);
    server.maxConnections = MAX_CONNECTIONS;
    await once(server.listen(at, host), "listening").catch((error: unknown) => {
      throw new CommandError("LISTEN_FAILED", `cannot listen on ${host}: ${messageOf(error)}`);
    });
    servers.push(server);
    return addressOf(server);
  };
  // A name in --host is one that the operator uses for this server.
  const allowedHosts = isIP(host) ? allowHost : [...allowHost, host];
  const handler = createHttpHandler(db, { ...options, allowedHosts });
  const metricsAlone: RequestListener = (request, response) =>
    request.url?.split("?")[0] === "/metrics"
      ? handler(request, response)
      : response.writeHead(404).end();
  try {
    const address = await listen(port, handler);
    if (metricsPort === undefined || metricsPort === address.port) return await use(address);
    const { url } = await listen(metricsPort, metricsAlone);
    return await use({ ...address, metricsUrl: `${url}/metrics` });
  } finally {
    await Promise.all(servers.map(close));
  }
}
