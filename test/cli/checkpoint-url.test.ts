import { once } from "node:events";
import { existsSync } from "node:fs";
import type { RequestListener } from "node:http";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { createHttpHandler } from "../../src/http.js";
import { cliJson } from "../support/cli.js";
import { open } from "../support/engine.js";
import { listen } from "../support/http.js";
import { sampled } from "../support/sampled.js";
import { importedChain, start } from "./support.js";

test("init against serve gives a working datadir, from the first URL that serves", {
  tags: "long",
}, async () => {
  const { datadir, genesis, response, status, path } = await importedChain();
  const server = start("serve", "--datadir", datadir, "--port", "0", "--json");
  const { url, host } = JSON.parse((await once(createInterface(server.child.stdout), "line"))[0]);
  expect(host).toBe("127.0.0.1");
  const down = await listen((_, out) => out.writeHead(503).end());
  const urls = ["--checkpoint-url", down, "--checkpoint-sync-url", `${down},${url}`];
  const created = await cliJson("init", "--data-dir", path("new"), "--genesis", genesis, ...urls);
  expect(created.json.anchor).toEqual(status.finalized);
  server.child.kill("SIGINT");
  expect(await server.status).toBe(0);

  const at = ["--datadir", path("new")];
  const early = await cliJson("export", "--from", "1", "--out", path("out"), ...at);
  expect(early).toMatchObject({ status: 1, json: { error: { code: "RESOURCE_UNAVAILABLE" } } });
  expect((await cliJson("import", response, ...at)).json.head).toEqual(status.head);
  expect((await cliJson("verify", ...at)).json.blocks).toBe(31);
});

function* endless() {
  for (;;) yield Buffer.alloc(65_536);
}

const badServers: [string, string, () => RequestListener | Promise<RequestListener>][] = [
  [
    "answers JSON",
    "INVALID_CHECKPOINT",
    () => (_, out) => out.setHeader("content-type", "application/json").end("{}"),
  ],
  ["never ends", "LIMIT_EXCEEDED", () => (_, out) => Readable.from(endless()).pipe(out)],
  ["forbids", "SOURCE_FAILED", () => (_, out) => out.writeHead(403).end()],
  [
    "has another chain",
    "INVALID_CHECKPOINT",
    async () =>
      createHttpHandler(await open({ datadir: (await importedChain({ seed: 2 })).datadir })),
  ],
];

sampled(badServers)("a server that %s leaves no datadir", async (_, code, listener) => {
  const { genesis, path } = await importedChain({ slots: 1 });
  const url = await listen(await listener());
  const result = await cliJson(
    "init",
    "--datadir",
    path("new"),
    "--genesis",
    genesis,
    "--checkpoint-url",
    url,
  );
  expect(result).toMatchObject({ status: 1, json: { error: { code } } });
  expect(existsSync(path("new"))).toBe(false);
});

sampled([false, true])("a server that stalls times out (after some bytes: %s)", async (begins) => {
  const { genesis, path } = await importedChain({ slots: 1 });
  const url = await listen((_, out) => begins && out.write("abc"));
  const opened = open({
    datadir: path("new"),
    genesis,
    checkpoint: { url, timeoutMs: 300, attempts: 1 },
  });
  await expect(opened).rejects.toMatchObject({ code: "TIMEOUT" });
  expect(existsSync(path("new"))).toBe(false);
});
