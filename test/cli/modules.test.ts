import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { ModuleStores } from "../../src/main/modules/stores.js";
import { PATIENTLY } from "../modules/support.js";
import { cli, cliJson } from "../support/cli.js";
import { dump, writeModule } from "../support/modules.js";
import { importedChain, start } from "./support.js";

const versioned = (version: string) => `
  export const init = (_, store) => store.set("version", Buffer.from("${version}"));
  export function onEvent() {}`;

test("serve runs a module, reloads it on SIGHUP, and a backup meanwhile holds its store", async () => {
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
  expect(await new ModuleStores(path("copy")).list()).toMatchObject([{ cursor: chain.head }]);
  expect(await dump(path("copy"), "a")).toEqual({ version: "2" });
  child.kill("SIGINT");
  expect(await status).toBe(0);
});

test("import tells a manifest's fault once", async () => {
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
