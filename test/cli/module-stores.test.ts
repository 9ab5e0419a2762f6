import { spawnSync } from "node:child_process";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { openDatabase, openModuleStores } from "../../src/index.js";
import { cliPath } from "../support/cli.js";
import { scratchFolder, sharedPath } from "../support/files.js";
import { INDEXER, writeModule } from "../support/modules.js";
import { needsSharedData } from "../support/needs.js";

const RANGES = sharedPath("chains/full-size/ranges");

function newDatadir() {
  const datadir = join(scratchFolder(), "données 1");
  const verity = (...args: string[]) => {
    const line = [cliPath, ...args, "--datadir", datadir];
    const { status, stdout, stderr } = spawnSync(process.execPath, [...line, "--json"]);
    return { status, json: JSON.parse(String(stdout)), stderr: String(stderr) };
  };
  verity("init", "--genesis", sharedPath("chains/full-size/config.yaml"));
  return { datadir, verity };
}

const failure = (status: number, code: string) => ({ status, json: { error: { code } } });

describe("the module commands", needsSharedData, () => {
  it("run a module, read its store, and refuse to change one that is in use", {
    tags: "long",
  }, async () => {
    const { datadir, verity } = newDatadir();
    const { head } = verity("import", RANGES).json;
    expect(verity("module", "run", INDEXER)).toMatchObject({ status: 0, json: { cursor: head } });

    const db = await openDatabase({ datadir, verifier: "none", workers: 0 });
    onTestFinished(() => db.close());
    await db.modules.load(INDEXER);
    expect(verity("module", "keys", "participation", "b").json).toEqual(["blocks"]);
    expect(verity("module", "get", "participation", "blocks").json).toBe("16");
    expect(verity("module", "get", "participation", "x")).toMatchObject(failure(1, "NOT_FOUND"));
    expect(verity("module", "keys", "../chain")).toMatchObject(failure(2, "INVALID_ARGUMENT"));
    const copy = join(datadir, "modules/copy.mdb");
    expect(verity("module", "backup", "participation", copy).status).toBe(0);
    for (const change of ["compact", "purge"]) {
      expect(verity("module", change, "participation")).toMatchObject(
        failure(3, "DATABASE_LOCKED"),
      );
    }
    await db.close();

    for (const change of ["compact", "purge"]) {
      expect(verity("module", change, "participation").status).toBe(0);
    }
    writeFileSync(join(datadir, "modules/damaged.mdb"), "garbage");
    symlinkSync("nowhere", join(datadir, "modules/lost.mdb"));
    expect(verity("module", "list").json).toMatchObject([
      { name: "copy", cursor: head },
      { name: "damaged", error: expect.stringContaining("is damaged") },
      { name: "lost", error: expect.stringContaining("no store") },
    ]);
  });

  it("are not looked for in a folder that is no datadir", async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "notes.txt"), "");
    await expect(openModuleStores(folder)).rejects.toMatchObject({ code: "DATABASE_NOT_FOUND" });
  });

  it("let an import and its sound modules finish beside faulty ones, and then fail", {
    tags: "long",
  }, () => {
    const { verity } = newDatadir();
    const source = 'export function onEvent() { console.log("noise"); throw new Error("no"); }';
    const failing = writeModule(scratchFolder(), "failing", source, "max_failures = 1");
    const misspelt = writeModule(scratchFolder(), "misspelt", source, "max_failure = 1");
    const modules = [failing, misspelt, INDEXER].flatMap((path) => ["--module", path]);
    expect(verity("import", RANGES, ...modules)).toMatchObject({
      status: 1,
      json: { imported: 16, error: { code: "INVALID_MANIFEST" } },
    });
    expect(verity("module", "get", "participation", "blocks", "--as", "uint64").json).toBe("16");
    expect(verity("module", "run", failing)).toMatchObject(failure(1, "MODULE_FAILED"));
    expect(verity("module", "keys", "failing").stderr).toContain("module failing is parked");
  });
});
