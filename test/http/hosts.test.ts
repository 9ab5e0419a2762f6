import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { createHttpHandler } from "../../src/http.js";
import { smallChain } from "../support/chains.js";
import { routesOf } from "./support.js";

const chain = smallChain({ slots: 2 });

/** Every request goes to the test's own server. Only its header names `host`. */
function ask(url: string, path: string, host?: string): Promise<string> {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  socket.write(`GET ${path} HTTP/1.0\r\n${host === undefined ? "" : `Host: ${host}\r\n`}\r\n`);
  return text(socket);
}

test.each([
  [undefined, 200],
  ["localhost:5052", 200],
  ["LOCALHOST.", 200],
  ["node.localhost", 200],
  ["127.0.0.2:80", 200],
  ["[::1]:5052", 200],
  ["proxy.example:443", 200],
  ["other.example", 403],
  ["localhost.other.example", 403],
  ["127.0.0.1.other.example", 403],
  ["notlocalhost", 403],
])("on loopback, the host %s gets status %i", async (host, status) => {
  const { url } = await routesOf(await chain.engine(), { allowedHosts: ["Proxy.Example"] });
  for (const path of ["/lean/v0/health", "/lean/v0/modules", "/metrics", "/"])
    expect(await ask(url, path, host)).toMatch(`HTTP/1.1 ${status} `);
});

test.each(["/", "/lean/v0/health", "/lean/v0/blocks/1", "/nowhere"])(
  "%s may be neither sniffed nor framed",
  async (path) => {
    const { headers } = await fetch((await routesOf(await chain.engine())).url + path);
    expect(headers.get("x-content-type-options")).toBe("nosniff");
    expect(headers.get("content-security-policy")).toContain("frame-ancestors 'none'");
  },
);

test.each(["https://proxy.example", "*", ""])("%j is refused as an allowed host", async (name) => {
  const db = await chain.engine();
  expect(() => createHttpHandler(db, { allowedHosts: [name] })).toThrow("is not a host name");
});
