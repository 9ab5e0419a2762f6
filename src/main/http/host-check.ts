// A web page can point its own name at 127.0.0.1, and then read whatever answers there. Its requests
// still carry that name, so a server on a loopback address answers only to names that it knows.
import { BlockList, isIP, type Server, type Socket } from "node:net";
import type { MiddlewareHandler } from "hono";
import { VerityError } from "../../shared/errors.js";
import type { NodeEnv } from "./response-limit.js";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** Browsers take these for this machine, and never ask DNS. */
const LOCAL_NAME = /(^|\.)localhost$|^0\.0\.0\.0$|^\[::\]$/;

function isLoopback(address: string): boolean {
  const family = isIP(address);
  return family !== 0 && LOOPBACK.check(address, family === 6 ? "ipv6" : "ipv4");
}

/** A server that listens on every address is open to anyone, whatever the name. */
function listensOnLoopback({ server, localAddress }: Socket & { server?: Server }): boolean {
  const listening = server?.address();
  return isLoopback((typeof listening === "object" ? listening?.address : localAddress) ?? "");
}

/** The name in a `Host` header, in lower case and without its port or final dot. */
function nameIn(host: string): string | undefined {
  const url = `http://${host}`;
  return URL.canParse(url) && !/[/@?#*]/.test(host)
    ? new URL(url).hostname.replace(/\.$/, "")
    : undefined;
}

export function parseAllowedHost(text: string): string {
  const name = nameIn(text);
  if (name) return name;
  const message = `${JSON.stringify(text)} is not a host name, such as node.example.org`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

export function refuseOtherHosts(allowedHosts: readonly string[]): MiddlewareHandler<NodeEnv> {
  const allowed = new Set(allowedHosts.map(parseAllowedHost));
  const isKnown = (name: string): boolean =>
    allowed.has(name) || LOCAL_NAME.test(name) || isLoopback(name.replace(/^\[|\]$/g, ""));
  return async (c, next) => {
    const { headers, socket } = c.env.incoming;
    // No browser leaves the header out, but a load balancer's health check may.
    if (!headers.host || !listensOnLoopback(socket)) return next();
    if (isKnown(nameIn(headers.host) ?? "")) return next();
    const message =
      "the Host header names another site; allow it with --allow-host or allowedHosts";
    return c.json({ error: { code: "HOST_NOT_ALLOWED", message } }, 403);
  };
}
