import { once } from "node:events";
import { mkdirSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { DatadirStores } from "../../src/main/modules/module-stores.js";
import { openModuleStore } from "../../src/module-store.js";
import { PATIENTLY } from "../modules/support.js";
import { cli, cliJson, runNode } from "../support/cli.js";
import { projectRoot } from "../support/files.js";
import { dump, writeModule } from "../support/modules.js";
import { importedChain, start } from "./support.js";

const versioned = (version: string) => `
  export const init = (_, store) => store.set("version", Buffer.from("${version}"));
  export function onEvent() {}`;

test("serve runs a module, reloads it on SIGHUP, and a backup meanwhile holds its store", {
  tags: "long",
}, async () => {
  const { datadir, status: chain, path } = await importedChain();
  const manifest = writeModule(path("code"), "a", versioned("1"));
  const { child, status } = start(
    "serve",
    "--port",
    "0",
    "--json",
    "--module",
    manifest,
    "--datadir",
    datadir,
  );
  const log: string[] = [];
  createInterface(child.stderr).on("line", (line) => log.push(line));
  const [line] = await once(createInterface(child.stdout), "line");
  const metrics = async () => (await fetch(`${JSON.parse(line).url}/metrics`)).text();
  await expect.poll(metrics, PATIENTLY).toContain('verity_module_lag_slots{module="a"} 0');
  expect(log).toEqual(["Starting module a from slot 0."]);

  writeModule(path("code"), "a", versioned("2"));
  child.kill("SIGHUP");
  await expect.poll(() => dump(datadir, "a"), PATIENTLY).toEqual({ version: "2" });

  const backup = await cliJson("backup", path("copy"), "--datadir", datadir);
  expect(backup.json).toMatchObject({ head: chain.head, modules: ["a"] });
  expect(await new DatadirStores(path("copy")).listStores()).toMatchObject([
    { cursor: chain.head },
  ]);
  expect(await dump(path("copy"), "a")).toEqual({ version: "2" });
  child.kill("SIGINT");
  expect(await status).toBe(0);
});

test("import tells a manifest's fault once", { tags: "long" }, async () => {
  const { datadir, response, path } = await importedChain();
  const manifest = writeModule(path("code"), "a", versioned("1"), "colour = 1");
  const { status, stderr } = await cli(
    "import",
    response,
    "--module",
    manifest,
    "--datadir",
    datadir,
  );
  expect(status).toBe(1);
  expect(stderr.match(/unknown key "colour"/g)).toHaveLength(1);
  expect(stderr).toContain("a module failed, but the import did not");
});

test("import stops at once for an entry that is not there", async () => {
  const { datadir, response, path } = await importedChain();
  const manifest = writeModule(path("code"), "a", versioned("1"));
  rmSync(path("code/a.mjs"));
  const { status, json } = await cliJson(
    "import",
    response,
    "--module",
    manifest,
    "--datadir",
    datadir,
  );
  expect(status).toBe(1);
  expect(json).toEqual({
    error: { code: "INVALID_MANIFEST", message: expect.stringContaining("a.mjs") },
  });
});

test("a new module runs as it is, and verify then checks its store", { tags: "long" }, async () => {
  const { datadir, path } = await importedChain();
  const made = await cliJson("module", "new", path("fresh"));
  expect((await cli("module", "new", path("fresh"))).stderr).toContain("overwrites nothing");
  expect((await cli("module", "run", made.json.manifest, "--datadir", datadir)).status).toBe(0);
  const { stdout } = await cli("module", "dump", "fresh", "--datadir", datadir);
  expect(
    stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { key: "blocks", type: "uint64", value: "30" },
    ...Array.from({ length: 30 }, (_, at) => ({
      type: "json",
      value: {
        slot: at + 1,
        proposerIndex: (at + 1) % 4,
        time: 1_700_000_004 + 4 * at,
        votersInBlock: at === 0 ? 0 : 4,
      },
    })),
  ]);
  expect((await cli("verify", "--datadir", datadir)).stdout).toContain("1 module store");
  mkdirSync(path("node_modules"));
  symlinkSync(projectRoot, path("node_modules/verity-db"));
  const flags =
    "--noEmit --allowJs --checkJs --strict --skipLibCheck --module nodenext --target es2022";
  const tsc = join(projectRoot, "node_modules/typescript/bin/tsc");
  expect(await runNode([tsc, ...flags.split(" "), made.json.entry])).toMatchObject({
    status: 0,
    stdout: "",
  });
  truncateSync(join(datadir, "modules/fresh.mdb"), 10_000);
  expect(await cli("verify", "--datadir", datadir)).toMatchObject({
    status: 3,
    stderr: expect.stringContaining("fresh.mdb"),
  });
});

test("a dump keeps text as text, over any number of pages", { tags: "long" }, async () => {
  const { datadir } = await importedChain({ slots: 1 });
  const store = await openModuleStore({
    directory: join(datadir, "modules"),
    name: "a",
    maxStateBytes: 1e6,
  });
  const texts = {
    "t/=key": "=1+1",
    "t/lines": 'a,"b"\nc',
    "t/minus": "-5",
    "t/sci": "1e5",
    "t/é": "\ufeffé",
  };
  await store.transaction((tx) => {
    for (const [key, text] of Object.entries(texts)) tx.set(key, Buffer.from(text));
    for (let key = 0; key < 2500; key++) tx.set(`@${key}`, Uint8Array.of(255));
  });
  await store.close();
  const run = (...args: string[]) => cli("module", "dump", "a", ...args, "--datadir", datadir);
  const rows = (await run("t/", "--as", "text")).stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(Object.fromEntries(rows.map(({ key, value }) => [key, value]))).toEqual(texts);
  const lines = (await run("--format", "csv")).stdout.split("\r\n");
  expect(new Set(lines).size).toBe(2507);
  expect([lines[1], ...lines.slice(-6, -1)]).toEqual([
    "'@0,hex,0xff",
    "t/=key,text,'=1+1",
    't/lines,text,"a,""b""\nc"',
    "t/minus,json,-5",
    "t/sci,text,'1e5",
    "t/é,text,\ufeffé",
  ]);
  expect(await run("--as", "uint64")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('"@0" is not uint64'),
  });
});

test("a module that spins does not outlive a node that is killed", { tags: "long" }, async () => {
  const { datadir, path } = await importedChain({ slots: 1 });
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const source = `import { connect } from "node:net";
    export const onEvent = () => new Promise(() => {
      const socket = connect(${(server.address() as AddressInfo).port}, "127.0.0.1", () => {
        socket.write("spinning");
        for (;;);
      });
    });`;
  const manifest = writeModule(path("code"), "a", source, "call_timeout_ms = 3_600_000");
  const { child } = start("module", "run", manifest, "--datadir", datadir);
  const [socket] = await once(server, "connection");
  await once(socket, "data");
  child.kill("SIGKILL");
  expect(await once(socket, "close")).toEqual([false]);
});
