import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { create } from "tar";
import { expect, test } from "vitest";
import { readInput } from "../../src/main/testing/bench/read-input.js";
import { generateChain, writeChain } from "../../src/testing.js";
import { cli, cliJson } from "../support/cli.js";
import { packFolder, projectRoot, scratchFolder, sharedPath } from "../support/files.js";
import { needsSharedData } from "../support/needs.js";
import { importedChain, start } from "./support.js";

const FIGURES = [
  "Import",
  "One live block",
  "Reading an old state",
  "Serving a range",
  "Peak memory of an import",
];
const long = { tags: "long", timeout: 240_000 };

async function chainIn(parent: string, name = "chain", seed = 1) {
  const folder = join(parent, name);
  const written = await writeChain(generateChain({ slots: 12, proofBytes: 5000, seed }), folder);
  return { folder, response: written.responseFiles[0]! };
}

function fileWith(name: string, content: string) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

test(
  "a chain's folder gives each figure with its spread, and leaves nothing behind",
  long,
  async () => {
    const { folder } = await chainIn(scratchFolder());
    const dir = scratchFolder();
    const { status, json, stderr } = await cliJson("bench", folder, "--dir", dir);
    expect(status, stderr).toBe(0);
    expect(stderr).toContain("Measuring the import");
    const { version } = JSON.parse(readFileSync(join(projectRoot, "package.json"), "utf8"));
    expect(json).toMatchObject({ version, setup: { dir, blocks: 12, workers: null } });
    expect(json.machine).toContain(process.versions.node);
    expect(json.input.description).toContain(`${folder}: 12 blocks`);
    expect(json.figures.map(({ name }: any) => name)).toEqual(FIGURES);
    for (const { min, median, max, oneThread } of json.figures) {
      expect(0 < min && min <= median && median <= max).toBe(true);
      expect(oneThread.median).toBeGreaterThan(0);
    }
    expect(json.figures.map(({ disk }: any) => disk?.median > 0)).toEqual([
      true,
      true,
      false,
      false,
      false,
    ]);
    expect(readdirSync(dir)).toEqual([]);
  },
);

test(
  "a baseline holds for the same blocks in a tarball, and a regression fails the run",
  long,
  async () => {
    const parent = scratchFolder();
    const { folder } = await chainIn(parent, "a|`chain`");
    const { json } = await cliJson("bench", folder, "--workers", "0");
    const scaled = (factor: number) => {
      const figures = json.figures.map((figure: any) => ({
        ...figure,
        median:
          figure.name === "Import" ? figure.median * factor : figure.higherIsBetter ? 1e-3 : 1e9,
      }));
      return fileWith("baseline.json", `\ufeff${JSON.stringify({ ...json, figures })}\r\n`);
    };
    const flags = ["--workers", "0", "--max-slowdown", "0.5", "--baseline"];
    const worse = await cliJson("bench", await packFolder(parent), ...flags, scaled(1e6));
    expect([worse.status, worse.json.error.code]).toEqual([1, "REGRESSION"]);
    expect(worse.json.error.message).toMatch(/baseline: import$/);
    expect(worse.json.figures[0].change.slowdown).toBeGreaterThan(0.5);

    const better = await cli("bench", folder, "--markdown", ...flags, scaled(1e-6));
    expect(better.status, better.stderr).toBe(0);
    expect(better.stdout).toMatch(/^\| Import \| blocks\/s \| .* \| .*100% less time \|$/m);
    expect(better.stdout).toContain(`- Input: \`\` ${folder}: 12 blocks`);

    const other = await chainIn(scratchFolder(), "chain", 2);
    const refused = await cliJson("bench", other.folder, "--baseline", scaled(1));
    expect(refused.status).toBe(2);
    expect(refused.json.error.message).toContain("another input");
  },
);

test("a fixture that starts at a checkpoint is measured with the verifier", long, async () => {
  const { datadir, path } = await importedChain();
  await cli("export", "--datadir", datadir, "--from", "20", "--fixture", path("fixture"));
  const slow = "export const verify = () => new Promise((done) => setTimeout(done, 20, true));";
  const flags = ["--workers", "0", "--verifier", fileWith("slow.mjs", slow)];
  const { json } = await cliJson("bench", path("fixture"), ...flags);
  expect(json.setup.blocks).toBe(11);
  expect(json.figures[1].min).toBeGreaterThanOrEqual(19);
});

test("leanSpec's tarball gives its chains beside the other figures", {
  ...needsSharedData,
  ...long,
}, async () => {
  const tarball = sharedPath("vectors/leanspec-fixtures.tar.gz");
  const { json } = await cliJson("bench", tarball, "--workers", "0");
  expect(json.input.description).toMatch(/\d{3} chains from its vectors/);
  expect(json.figures).toHaveLength(FIGURES.length + 1);
});

test("input that gives nothing to measure is exit status 1, with the reason", async () => {
  const [empty, cut] = [await chainIn(scratchFolder()), await chainIn(scratchFolder())];
  truncateSync(empty.response, 0);
  truncateSync(cut.response, 7000);
  const vectors = scratchFolder();
  mkdirSync(join(vectors, "fixtures/consensus"), { recursive: true });
  writeFileSync(
    join(vectors, "fixtures/consensus/one.json"),
    '{"one":{"_info":{"fixtureFormat":"ssz_test"}}}',
  );
  const refusing = ["--verifier", fileWith("no.mjs", "export const verify = () => false;")];
  const cases: [string[], string][] = [
    [[scratchFolder()], "has no config.yaml"],
    [[empty.folder], "holds no blocks"],
    [[cut.folder], "ends inside a chunk"],
    [[await packFolder(vectors)], "holds neither a chain"],
    [[fileWith("notes.txt", "no tarball")], "is not a whole tarball"],
    [[join(vectors, "missing")], "does not exist"],
    [[(await chainIn(scratchFolder())).folder, ...refusing], "the block of slot 1"],
  ];
  for (const [args, reason] of cases) {
    const { status, json } = await cliJson("bench", ...args);
    expect([status, json.error.message]).toEqual([1, expect.stringContaining(reason)]);
  }
});

test.each([".", "absolute", "../"])(
  "a tarball with %s paths is unpacked inside its folder",
  async (kind) => {
    const parent = scratchFolder();
    const { folder } = await chainIn(parent);
    const file = join(scratchFolder(), "chain.tar");
    const path = { ".": ".", absolute: folder, "../": "../chain" }[kind]!;
    await create({ file, cwd: folder, preservePaths: true }, [path]);
    const scratch = scratchFolder();
    const { chain } = await readInput(file, scratch, new AbortController().signal);
    expect(chain.ends).toHaveLength(12);
    expect(readdirSync(join(scratch, "unpacked"))).toEqual(["0"]);
  },
);

test("a comparison that could not fail is wrong usage", async () => {
  for (const args of [
    ["--max-slowdown", "0.2"],
    ["--baseline", fileWith("empty.json", '{"figures":[]}')],
    ["--baseline", fileWith("cut.json", '{"figures":[')],
    ["--baseline", fileWith("any.json", "{}"), "--max-slowdown", "20%"],
  ])
    expect((await cli("bench", ...args)).status).toBe(2);
});

test("Ctrl-C removes the files", async () => {
  const dir = scratchFolder();
  const { child, status } = start("bench", "--dir", dir);
  while (readdirSync(dir).length === 0) await setTimeout(10);
  child.kill("SIGINT");
  expect([await status, readdirSync(dir)]).toEqual([1, []]);
});
