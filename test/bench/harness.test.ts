import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "tar";
import { expect, test } from "vitest";
import { readFixtures } from "../../bench/harness/fixtures.js";
import { milliseconds, race } from "../../bench/harness/race.js";
import { blocksOf, mainWorkload } from "../../bench/harness/workload.js";
import { groupsOf, writeInTurn } from "../../bench/reference/importers.js";
import { RowMaker } from "../../bench/reference/rows.js";
import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { anchorBatch } from "../../src/main/engine/chain/chain-info.js";
import { genesisAnchor } from "../../src/main/engine/genesis/anchor.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { DEFAULT_PARAMETERS } from "../../src/shared/chain-parameters.js";
import { SignedBlock } from "../../src/ssz.js";
import { generateChain, writeChain } from "../../src/testing.js";
import { runNode } from "../support/cli.js";
import { backendOf, dumpTables, importAll, open } from "../support/engine.js";
import { projectRoot, scratchFolder, sharedPath } from "../support/files.js";
import { needsSharedData } from "../support/needs.js";

async function bench(...args: string[]) {
  const { status, stdout, stderr } = await runNode([
    join(projectRoot, "build/bench/main.js"),
    "--size",
    "tiny",
    "--json",
    ...args,
  ]);
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout).results;
}

async function tarballOf(folder: string) {
  const file = join(scratchFolder(), "fixtures.tar.gz");
  await create({ file, gzip: true, cwd: folder }, ["."]);
  return file;
}

test("the references write the very rows that the engine writes", { tags: "long" }, async () => {
  const chain = generateChain({
    slots: 1100,
    validators: 7,
    proofBytes: 40,
    forkRate: 0.2,
    missedSlotRate: 0.1,
    stalls: [{ from: 50, to: 120 }],
  });
  const db = await open({ genesis: chain.genesis });
  await importAll(db, chain.response());
  const anchor = genesisAnchor(chain.genesis);
  const backend = new MemoryBackend(FAMILIES);
  await backend.write(anchorBatch(anchor, DEFAULT_PARAMETERS).operations);
  const blocks = [...chain.blocks()].map(({ ssz }) => Buffer.from(ssz));
  await writeInTurn(backend, groupsOf(new RowMaker(anchor.state), blocks, 1));

  const [ours, theirs] = await Promise.all([dumpTables(backendOf(db)), dumpTables(backend)]);
  // Only the engine ticks.
  const interval = Buffer.from("last_processed_interval").toString("hex");
  theirs.metadata![interval] = ours.metadata![interval]!;
  expect(theirs).toEqual(ours);
});

test("a race interleaves its contestants, and fails if they disagree", async () => {
  const order: string[] = [];
  const giving = (name: string, outcome: string) => async (round: number) => {
    order.push(name);
    return { elapsedMs: round + 1, outcome };
  };
  const { a } = await race({ a: giving("a", "same"), b: giving("b", "same") }, 3, milliseconds);
  expect(order.join("")).toBe("abbaab");
  expect(a).toMatchObject({ median: 2, min: 1, max: 3 });
  await expect(
    race({ a: giving("a", "one"), b: giving("b", "other") }, 1, milliseconds),
  ).rejects.toThrow(/disagree/);
});

test("the harness runs on a chain folder, and draws its chart", { tags: "long" }, async () => {
  const folder = scratchFolder();
  await writeChain(generateChain({ slots: 12, proofBytes: 100 }), join(folder, "chain"));
  const chart = join(scratchFolder(), "chart.svg");
  const [rates] = await bench(
    "--fixtures",
    await tarballOf(folder),
    "--chart",
    chart,
    "--only",
    "disk",
    "rocksdb",
    "threads",
  );
  expect(rates.title).toContain("12 blocks");
  expect(rates.series.map(({ name }: any) => name)).toEqual([
    ...(process.platform === "linux" ? ["disk, direct I/O"] : []),
    "RocksDB alone",
    "one thread",
    "verity-db",
  ]);
  expect(readFileSync(chart, "utf8")).toContain("RocksDB alone");
});

test("another checkout races through its API and its command line", { tags: "long" }, async () => {
  const rows = ["rate", "serve", "live", "command", "reopen"];
  const results = await bench("--against", projectRoot, "--only", ...rows);
  const verdicts = results
    .flatMap(({ figures }: any) => figures)
    .filter(({ name }: any) => name === "verity-db / release");
  expect(verdicts.map(({ met }: any) => typeof met)).toEqual(rows.map(() => "boolean"));
});

test("real proofs in the vectors become the payloads", async () => {
  const folder = scratchFolder();
  const proof = Buffer.alloc(150_000, 7);
  const vector = {
    _info: { fixtureFormat: "verify_signatures_test" },
    signedBlock: { proof: { proof: { data: `0x${proof.toString("hex")}` } } },
  };
  mkdirSync(join(folder, "fixtures/consensus"), { recursive: true });
  writeFileSync(join(folder, "fixtures/consensus/one.json"), JSON.stringify({ one: vector }));
  const fixtures = await readFixtures(await tarballOf(folder));
  const payloads = [...blocksOf(mainWorkload({ fixtures } as any, 3))].map(
    (ssz) => SignedBlock.deserialize(ssz).proof.proof,
  );
  expect(payloads.map((payload) => proof.equals(payload))).toEqual([true, true, true]);
});

test("the harness replays the chains of leanSpec's vectors", {
  ...needsSharedData,
  tags: "long",
}, async () => {
  const [replay] = await bench(
    "--fixtures",
    sharedPath("vectors/leanspec-fixtures.tar.gz"),
    "--only",
    "fixtures",
  );
  expect(replay.title).toMatch(/\d{3} chains/);
});
