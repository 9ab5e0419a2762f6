// Each example's numbers are worked out again here, from the generated blocks and the stored states.
import { join } from "node:path";
import { expect, test } from "vitest";
import { sortableNumber } from "../../src/module-store.js";
import { SignedBlock, State } from "../../src/ssz.js";
import { smallChain } from "../support/chains.js";
import { importAll, open } from "../support/engine.js";
import { projectRoot, scratchFolder } from "../support/files.js";
import { dump, INDEXER, writeModule } from "../support/modules.js";
import { a1, a2, a3, child, startNode, vote } from "../support/test-node.js";

const uint64sOf = async (datadir: string, name: string, keys: RegExp) =>
  Object.fromEntries(
    Object.entries(await dump(datadir, name, "hex"))
      .filter(([key]) => keys.test(key))
      .map(([key, hex]) => [key, Number(Buffer.from(hex, "hex").readBigUInt64LE())]),
  );

test("participation counts a validator once for each slot, however its votes are included", async () => {
  const datadir = scratchFolder();
  const { db, add } = await startNode(9, { datadir });
  const b4 = child(a3, 4, vote([0, 5], a3), vote([0], a2, { slot: 3 }));
  const b5 = child(b4, 5, vote([0, 1, 5], a3), vote([0], b4), vote([4], b4, { slot: 2 ** 60 }));
  const b6 = child(b5, 6, vote([0, 5], a3), vote([4], a1));
  await add(a1, a2, a3, b4, b5, b6);
  await db.modules.load(INDEXER);
  await db.modules.caughtUp();
  // Validators 0 to 3 also voted in slots 1 and 2.
  expect(Object.values(await uint64sOf(datadir, "participation", /^votes/))).toEqual([
    4, 3, 2, 2, 1, 1,
  ]);
});

test("participation and the finality monitor match the chain through forks and stalls", {
  tags: "long",
}, async () => {
  const stalls = [
    { from: 30, to: 70 },
    { from: 150, to: 200 },
  ];
  const chain = smallChain({
    slots: 200,
    validators: 20,
    missedSlotRate: 0.1,
    forkRate: 0.15,
    stalls,
  });
  const datadir = scratchFolder();
  const db = await open({ datadir, genesis: chain.genesis });
  await db.modules.setManifests([
    INDEXER,
    join(projectRoot, "examples/finality-monitor/module.toml"),
  ]);
  for (let slot = 1; slot <= 200; slot += 3) {
    await importAll(db, chain.response(slot, slot + 2));
    await db.modules.caughtUp();
  }

  const canonical = await db.getCanonicalBlocks(1, 200);
  const facts = new Set<string>();
  const distances: Record<string, number> = {};
  for (const { slot } of canonical) {
    const { block } = SignedBlock.deserialize(chain.at(slot).ssz);
    facts.add(`blocks ${slot}`).add(`proposals/${slot % 20} ${slot}`);
    for (const { data, aggregationBits } of block.body.attestations)
      for (const voter of aggregationBits.getTrueBitIndexes())
        facts.add(`votes/${voter} ${data.slot}`);
    const { latestFinalized } = State.deserialize((await db.getState(slot))!.ssz);
    distances[`distance/${String(slot).padStart(8, "0")}`] = slot - Number(latestFinalized.slot);
  }
  const counts: Record<string, number> = { "finalized-slot": db.status().finalized.slot };
  for (const [key] of [...facts].map((fact) => fact.split(" ")))
    counts[key!] = (counts[key!] ?? 0) + 1;
  expect(await uint64sOf(datadir, "participation", /^(?!counted)/)).toEqual(counts);
  expect(await uint64sOf(datadir, "finality-monitor", /^distance/)).toEqual(distances);

  const values = Object.values(distances);
  const expected = canonical.flatMap(({ slot }, at) => {
    if (values[at]! <= 16 || values[at - 1]! > 16) return [];
    const end = values.findIndex((distance, later) => later > at && distance <= 16);
    return {
      since: new Date((chain.genesis.genesisTime + 4 * slot) * 1000).toISOString(),
      worstDistance: Math.max(...values.slice(at, end < 0 ? undefined : end)),
      endedAtSlot: canonical[end]?.slot,
    };
  });
  const stored = Object.entries(await dump(datadir, "finality-monitor")).filter(([key]) =>
    key.startsWith("stalls/"),
  );
  expect(expected.length).toBeGreaterThan(1);
  expect(stored.map(([, json]) => JSON.parse(json))).toEqual(expected);
});

test("a block's votes are its body's, with plain numbers", async () => {
  const datadir = scratchFolder();
  const { db, add } = await startNode(9, { datadir });
  await add(a1, a2, a3, child(a3, 4, vote([1, 5], a3, { slot: 4, source: a1, target: a2 })));
  await db.modules.load(
    writeModule(
      datadir,
      "a",
      'export const onEvent = ({ block }, store) => block && lib.setJson(store, "votes", block.votes);',
    ),
  );
  await db.modules.caughtUp();
  const [source, target, head] = [a1, a2, a3].map(({ slot, root }) => ({ slot, root }));
  expect(JSON.parse((await dump(datadir, "a")).votes!)).toEqual([
    { slot: 4, head, target, source, voters: [1, 5] },
  ]);
});

test("sortable numbers sort as numbers, and one that would not is refused", () => {
  const keys = [0, 1, 9, 10, 100, 2 ** 53 - 1, 2n ** 64n - 1n].map((value) =>
    sortableNumber(value),
  );
  expect(keys.toSorted()).toEqual(keys);
  expect([sortableNumber(7n, 3), sortableNumber(999, 3)]).toEqual(["007", "999"]);
  for (const value of [-1, 1.5, 1000, 2 ** 53, Number.NaN, "7" as any])
    expect(() => sortableNumber(value, 3)).toThrow("whole number");
});
