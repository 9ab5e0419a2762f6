// What protects a key where its watermark cannot: after a restore, a copy or a resync.
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import type { Database, SigningRole } from "../../../src/index.js";
import { clockAt } from "../../support/chains.js";
import { open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import {
  a1,
  aggregate,
  child,
  g,
  genesis,
  single,
  startNode,
  vote,
} from "../../support/test-node.js";

const reserve = (
  db: Database,
  validator: number,
  slot: number,
  role: SigningRole = "attestation",
) =>
  db.signing.reserve(validator, role, slot).then(
    () => "granted",
    ({ code }) => code,
  );
const strictNode = (slot: number) =>
  startNode(slot, { datadir: scratchFolder(), trustWatermarks: false });

test.each([0, 1, 2000, 3999])(
  "opened %i ms into a slot, a new datadir grants none that another could have",
  async (ms) => {
    let nowMs = clockAt(genesis, 5)();
    const openNew = () =>
      open({ datadir: scratchFolder(), genesis, clock: () => nowMs, trustWatermarks: false });
    const earlier = await openNew();
    nowMs = clockAt(genesis, 10)() + ms;
    expect([await reserve(earlier, 0, 11), await reserve(earlier, 0, 12)]).toEqual([
      "granted",
      "SLOT_NOT_DUE",
    ]);
    const later = await openNew();
    nowMs += 8000;
    for (const slot of [0, 10, 11]) expect(await reserve(later, 0, slot)).toBe("SLOT_BEFORE_OPEN");
    expect(later.signing.export().watermarks).toEqual([]);
    expect(await reserve(later, 0, 12)).toBe("granted");
  },
);

test("a node that starts a slot before genesis loses no duty", async () => {
  let nowMs = genesis.genesisTime * 1000 - 4001;
  const db = await open({
    datadir: scratchFolder(),
    genesis,
    clock: () => nowMs,
    trustWatermarks: false,
  });
  expect(await reserve(db, 0, 0)).toBe("SLOT_NOT_DUE");
  nowMs += 4001;
  expect(await reserve(db, 0, 0)).toBe("granted");
});

test.each([
  ["a single vote", (db: Database) => db.submitAttestation(single(vote([2], a1)))],
  ["an aggregate", (db: Database) => db.submitAggregate(aggregate(vote([2], a1)))],
  ["a vote in a block", (db: Database) => db.importBlock(child(a1, 3, vote([2], a1)).ssz)],
  ["a proposal", (db: Database) => db.importBlock(child(a1, 2).ssz)],
])("%s from elsewhere stops both keys of its validator until the next open", async (_, see) => {
  const { db, add, time, reopen } = await strictNode(4);
  await add(a1);
  await see(db);
  await db.signing.import({
    format: "verity-db-watermarks",
    version: 1,
    watermarks: (["attestation", "proposal"] as const).map((role) => ({
      validator: 2,
      role,
      slot: 3,
    })),
  });
  expect([await reserve(db, 2, 4), await reserve(db, 2, 4, "proposal")]).toEqual([
    "KEY_IN_USE",
    "KEY_IN_USE",
  ]);
  expect(await reserve(db, 0, 4)).toBe("granted");
  await db.close();
  const again = await reopen();
  time.interval += 10;
  expect(await reserve(again, 2, 6)).toBe("granted");
});

test("a node's own votes, and those from before the open, stop no key", async () => {
  const { db, add } = await strictNode(3);
  await db.submitAggregate(aggregate(vote([0, 2], g)));
  await add(a1);
  expect(await reserve(db, 2, 3)).toBe("granted");
  await db.submitAggregate(aggregate(vote([2], a1, { slot: 3 })));
  expect([await reserve(db, 2, 4), await reserve(db, 0, 4)]).toEqual(["granted", "granted"]);
});

test("a node that is behind learns of another from a vote that waits for its block", async () => {
  const { db } = await strictNode(4);
  expect(await db.receiveGossip("attestation", single(vote([2], child(a1, 3))))).toMatchObject({
    code: "UNKNOWN_HEAD_BLOCK",
  });
  await setImmediate();
  expect(await reserve(db, 2, 4)).toBe("KEY_IN_USE");
});

test("two nodes that both signed a slot are stopped once both votes are seen", async () => {
  const { db, add } = await strictNode(3);
  await add(a1);
  expect(await reserve(db, 2, 3)).toBe("granted");
  for (const head of [a1, g]) await db.submitAttestation(single(vote([2], head, { slot: 3 })));
  expect(await reserve(db, 2, 4)).toBe("KEY_IN_USE");
});
