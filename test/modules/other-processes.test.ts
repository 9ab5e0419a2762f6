// What a reader in another process, of another user or on a faulty machine, does to a store.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { openModuleStores } from "../../src/index.js";
import { openModuleStore } from "../../src/module-store.js";
import { cliPath } from "../support/cli.js";
import { scratchFolder } from "../support/files.js";

async function storeIn(datadir: string) {
  const options = { directory: join(datadir, "modules"), name: "a", maxStateBytes: 1e8 };
  const store = await openModuleStore(options);
  onTestFinished(() => store.close());
  return { store, path: join(datadir, "modules", "a.mdb") };
}

async function readKeys(datadir: string) {
  const view = await (await openModuleStores(datadir)).openView("a");
  return view.listKeys().finally(view.close);
}

test("a reader that is killed does not make the store grow", async () => {
  const datadir = scratchFolder();
  const { store, path } = await storeIn(datadir);
  await store.transaction((rows) => rows.set("large", Buffer.alloc(2e6, "n")));
  const dump = spawn(process.execPath, [cliPath, "module", "dump", "a", "--datadir", datadir]);
  await once(dump.stdout, "readable");
  dump.kill("SIGKILL");
  await once(dump, "exit");
  const before = statSync(path).size;
  for (let round = 0; round < 100; round++)
    await store.transaction((rows) => rows.set("busy", Buffer.alloc(50_000, round)));
  expect(statSync(path).size - before).toBeLessThan(1e6);
});

test.runIf(process.geteuid?.() === 0)("root leaves no file of its own beside a store", async () => {
  const datadir = scratchFolder();
  const { store, path } = await storeIn(datadir);
  await store.close();
  const folder = join(datadir, "modules");
  // As in a restored backup.
  for (const made of [`${path}-lock`, join(folder, ".locks")]) rmSync(made, { recursive: true });
  for (const owned of [folder, path]) chownSync(owned, 65_534, 65_534);
  await readKeys(datadir);
  await (await openModuleStores(datadir)).compact("a");
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  expect(names).toContain(".locks/a.mdb.readers");
  expect(names.filter((name) => statSync(join(folder, name)).uid !== 65_534)).toEqual([]);
});

test.each([
  ["no temporary folder", (path: string) => vi.stubEnv("TMPDIR", join(path, "missing"))],
  [
    "a table of readers that cannot be opened",
    (path: string) => {
      rmSync(`${path}-lock`);
      mkdirSync(`${path}-lock`);
    },
  ],
])("a sound store is not called damaged for %s", async (_, breakMachine) => {
  const datadir = scratchFolder();
  const { store, path } = await storeIn(datadir);
  // A queue that fills and empties leaves free pages at the end, which only a copy can check.
  for (let round = 0; round < 3; round++) {
    await store.transaction((rows) => {
      for (let row = 0; row < 300; row++)
        rows.set(`${1000 + 300 * round + row}`, Buffer.alloc(200));
      if (round === 2) for (const key of rows.listKeys().slice(0, -1)) rows.delete(key);
    });
  }
  await store.close();
  expect(await readKeys(datadir)).toEqual(["1899"]);
  onTestFinished(() => void vi.unstubAllEnvs());
  breakMachine(path);
  await expect(readKeys(datadir)).rejects.toMatchObject({ code: "IO_ERROR" });
});
