import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { listResponses } from "../../src/shared/files/list-responses.js";
import { cli, cliJson, cliPath } from "../support/cli.js";
import { responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { importedChain } from "./support.js";

test("a wrong kind of path is named before the database is looked for", {
  tags: "long",
}, async () => {
  const folder = scratchFolder();
  const file = join(folder, "file");
  writeFileSync(file, "");
  writeFileSync(join(folder, "module.toml"), "");
  const at = ["--datadir", join(folder, "none")];
  for (const [args, cause] of [
    [["status", "--datadir", file], "it is a file, not a folder"],
    [["status", "--datadir=~other/data"], "cannot expand ~other"],
    [["status", "--datadir", ""], "--datadir must not be empty"],
    [["backup", join(file, "copy"), ...at], "a part of the path is a file"],
    [["export", "--out", folder, ...at], "it is a folder, not a file"],
    [["watermarks", "export", join(folder, "no/marks"), ...at], "no such file or directory"],
    [["watermarks", "import", folder, ...at], "it is a folder, not a file"],
    [["verify", "--verifier", folder, ...at], "it is a folder, not a file"],
    [["import", file, "--module", `${file}.toml`, ...at], "no such file or directory"],
    [["module", "run", folder, ...at], `name ${join(folder, "module.toml")}`],
  ] as const)
    expect((await cliJson(...args)).json.error.message, args.join(" ")).toContain(cause);
});

test("~ is the home folder, and a database's own files are no place for output", {
  tags: "long",
}, async () => {
  const { datadir, path } = await importedChain({ slots: 2 });
  vi.stubEnv("HOME", path(""));
  onTestFinished(() => void vi.unstubAllEnvs());
  await cli("state", "head", "--data-dir=~/data", "--out=~/state.ssz");
  expect(existsSync(path("state.ssz"))).toBe(true);
  mkdirSync(join(datadir, "modules"), { recursive: true });
  const beside = ["modules/counter.mdb", "node.key"];
  for (const name of beside) writeFileSync(join(datadir, name), "precious");
  for (const name of ["chain/CURRENT", ...beside]) {
    const file = join(datadir, name);
    const before = readFileSync(file);
    const { json } = await cliJson("state", "head", "--datadir", datadir, "--out", file);
    expect(json.error?.message, name).toContain("a database's own files");
    expect(readFileSync(file)).toEqual(before);
  }
});

test("a file of another kind is told what import reads", async () => {
  const { datadir, genesis } = await importedChain({ slots: 1 });
  const { stderr } = await cli("import", "--datadir", datadir, genesis);
  expect(stderr).toContain("must hold a BlocksByRange response or one SSZ SignedBlock");
});

test.each([
  [
    "a folder",
    ["1.ssz", "10.ssz", "2.ssz", ".DS_Store", "Thumbs.db"],
    undefined,
    ["1.ssz", "2.ssz", "10.ssz"],
  ],
  ["a folder padded in hex", ["0a", "09", "10"], undefined, ["09", "0a", "10"]],
  ["a shell's *", [], ["1.ssz", "10.ssz", "2.ssz"], ["1.ssz", "2.ssz", "10.ssz"]],
  ["a shell's * in English", [], ["10.ssz", "1.ssz", "2.ssz"], ["1.ssz", "2.ssz", "10.ssz"]],
  ["an order that was typed", [], ["2.ssz", "10.ssz", "1.ssz"], ["2.ssz", "10.ssz", "1.ssz"]],
])("the order of %s", (_, names, given, expected) => {
  const folder = scratchFolder();
  const paths = (list: string[]) => list.map((name) => join(folder, name));
  for (const path of paths(given ?? names)) writeFileSync(path, "");
  const listed = listResponses(given ? paths(given) : [folder]);
  expect(listed.map(({ path }) => path)).toEqual(paths(expected));
});

test("among many files, a failure has its own file, offset and reason", {
  tags: "long",
}, async () => {
  const { chain, genesis, path } = await importedChain({ slots: 9 });
  const blocks = [...chain.blocks()];
  const at = ["--datadir", path("new")];
  await cli("init", "--genesis", genesis, ...at);
  mkdirSync(path("parts"));
  const parts = [blocks.slice(0, 3), [], blocks.slice(3, 6), blocks.slice(6)].map(responseOf);
  for (const [index, part] of parts.entries())
    writeFileSync(path(`parts/${index}`), index === 2 ? part.subarray(0, -10) : part);
  const { json } = await cliJson("import", path("parts"), ...at);
  const alone = await cliJson("import", path("parts/2"), ...at);
  expect(json).toMatchObject({ imported: 5, known: 0, head: { slot: 5 } });
  expect(json.error).toMatchObject({
    file: path("parts/2"),
    byteOffset: responseOf(blocks.slice(3, 5)).length,
  });
  expect(json.error.message.split("Kept")[0]).toBe(alone.json.error.message.split("Kept")[0]);
});

test("a folder as standard input is an error, and not an empty import", async () => {
  const { datadir, path } = await importedChain();
  const script = `"$0" "$1" import --datadir "$2" - < "$3"`;
  const { status } = spawnSync("sh", [
    "-c",
    script,
    process.execPath,
    cliPath,
    datadir,
    path("chain"),
  ]);
  expect(status).toBe(1);
});
