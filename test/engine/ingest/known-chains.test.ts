import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type Database, readGenesis, readResponseFile } from "../../../src/index.js";
import { tables } from "../../../src/main/engine/store/schema.js";
import { TableReader } from "../../../src/main/engine/store/tables.js";
import { backendOf, importAll, open, sharedChain } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { needsSharedData } from "../../support/needs.js";
import { sampled } from "../../support/sampled.js";

async function snapshotSlots(db: Database) {
  const rows = await new TableReader(backendOf(db)).all(tables.snapshots);
  const headers = await Promise.all(rows.map(([root]) => db.getHeader(root)));
  return headers.map((header) => header!.slot).sort((a, b) => a - b);
}

function knownAnswers(workers: number) {
  sampled(["full-size", "steady", "sparse", "wide"])("%s", async (name) => {
    const { genesis, expected, importInto } = sharedChain(name);
    const datadir = scratchFolder();
    const writer = await open({ datadir, genesis, workers });
    await importInto(writer);
    await writer.close();

    const db = await open({ datadir, workers });
    const { head, justified, finalized } = expected;
    expect(db.status()).toMatchObject({ head, justified, finalized });
    expect(db.identity.chainFingerprint).toBe(expected.genesisStateRoot);
    expect((await db.getBlock("genesis"))?.root).toBe(expected.genesisBlockRoot);
    expect(await db.getCanonicalBlocks(1, head.slot)).toHaveLength(expected.blocks);
    expect(await snapshotSlots(db)).toEqual(expected.snapshotSlots);
    for (const [slot, digest] of Object.entries(expected.stateSszSha256)) {
      expect(sha256((await db.getState(Number(slot)))!.ssz), `slot ${slot}`).toBe(digest);
    }
  });

  sampled([false, true])("fork, reopened between files: %s", async (reopens) => {
    const { genesis, expected, folder } = sharedChain("fork");
    const options = { datadir: scratchFolder(), genesis, workers };
    let db = await open(options);
    for (const {
      file,
      head,
      justified,
      finalized,
      canonicalAboveTrunk,
      tip,
    } of expected.afterEachFile) {
      await importAll(db, readResponseFile(join(folder, "ranges", file)));
      if (reopens) db = await db.close().then(() => open(options));
      expect(db.status(), file).toMatchObject({ head, justified, finalized });
      const index = await new TableReader(backendOf(db)).all(tables.canonical);
      const aboveTrunk = index.filter(([slot]) => slot > expected.trunkSlot);
      expect(aboveTrunk.map(([slot, root]) => ({ slot, root }))).toEqual(canonicalAboveTrunk);
      expect(sha256((await db.getState(tip.root))!.ssz)).toBe(tip.stateSszSha256);
    }
  });

  test("edge cases", { tags: "long" }, async () => {
    const { genesis, expected, folder } = sharedChain("edge");
    for (const [name, { reason, head }] of Object.entries<any>(expected)) {
      const db = await open({ datadir: scratchFolder(), genesis, workers });
      const result = await db.importResponse(
        readResponseFile(join(folder, "cases", `${name}.ssz_snappy`)),
      );
      expect([name, result.failure?.code ?? null, result.head]).toEqual([name, reason, head]);
      expect(await db.getForkChoiceTree(1)).toHaveLength(result.imported);
      await db.close();
    }
  });
}

const SUITE = "chains with known answers, %i workers";
describe.each([1])(SUITE, needsSharedData, knownAnswers);
describe.each([0, 2])(SUITE, { ...needsSharedData, tags: "long" }, knownAnswers);

test("every spelling of a genesis file gives the same chain", needsSharedData, async () => {
  const { genesis, folder } = sharedChain("edge");
  const spellings = readdirSync(join(folder, "genesis-spellings"));
  expect(spellings).not.toHaveLength(0);
  for (const name of spellings) {
    expect(await readGenesis(join(folder, "genesis-spellings", name)), name).toEqual(
      await readGenesis(genesis),
    );
  }
});
