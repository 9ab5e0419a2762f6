import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import type { Database } from "../../src/index.js";
import { branches, slotsFrom } from "../engine/chain/support.js";
import { checkpointOf, smallChain } from "../support/chains.js";
import { importAll, open, responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { dump, writeModule } from "../support/modules.js";
import { PATIENTLY } from "./support.js";

const chain = smallChain({ slots: 40 });
const { genesis } = chain;

const INDEXER = `export function onEvent({ block }, store, chain) {
  if (block) lib.setJson(store, String(block.slot), [block.root, block.finalized, chain.state()?.slot.toString()]);
}`;

const load = (db: Database, settings = "") =>
  db.modules.load(writeModule(scratchFolder(), "a", INDEXER, settings));
const slotsIn = async (datadir: string) =>
  Object.keys(await dump(datadir, "a"))
    .map(Number)
    .sort((a, b) => a - b);

async function indexOfWhole(blocks: Iterable<{ ssz: Uint8Array }>) {
  const datadir = scratchFolder();
  const db = await open({ datadir, genesis });
  await importAll(db, [responseOf(blocks)]);
  await load(db);
  await db.modules.caughtUp();
  return { db, index: await dump(datadir, "a") };
}

async function fromCheckpoint() {
  const datadir = scratchFolder();
  const checkpoint = await checkpointOf(await chain.engine(), 30);
  const db = await open({ datadir, genesis, checkpoint });
  await importAll(db, chain.response(31));
  return { db, datadir };
}

test("a module on a branch that a checkpoint leaves ends as on a node that never stopped", async () => {
  const { start, empty, voting } = branches(genesis);
  const common = voting(start, slotsFrom(1, 8));
  const theirs = voting(common.at(-1)!.state, slotsFrom(9, 20));
  const whole = await indexOfWhole([...common, ...theirs]);
  const datadir = scratchFolder();
  const db = await open({ datadir, genesis });
  await importAll(db, [responseOf([...common, ...empty(common.at(-1)!.state, [33, 34])])]);
  await load(db);
  await db.modules.caughtUp();

  await db.moveToCheckpoint(await checkpointOf(whole.db, 25));
  await expect(db.modules.caughtUp()).rejects.toThrow(/waits for the blocks of slots 9 to 24/);
  await importAll(db, [responseOf(theirs)]);
  await db.modules.caughtUp();
  expect(await dump(datadir, "a")).toEqual(whole.index);
});

test.each(["1", '"oldest"'])(
  "from %s, a module that skips gets every stored block, and names each gap",
  async (start) => {
    const { db, datadir } = await fromCheckpoint();
    await importAll(db, [...chain.response(1, 5), ...chain.response(9, 20)]);
    await load(db, `start = ${start}\ngaps = "skip"`);
    await db.modules.caughtUp();
    expect(await slotsIn(datadir)).toEqual([
      ...slotsFrom(1, 5),
      ...slotsFrom(9, 12),
      ...slotsFrom(30, 11),
    ]);
    const skippedRanges = [
      { fromSlot: 6, toSlot: 8 },
      { fromSlot: 21, toSlot: 29 },
    ];
    expect(db.modules.list()).toMatchObject([{ skipped: skippedRanges[1], skippedRanges }]);
    expect(await db.modules.listStores()).toMatchObject([{ skippedRanges }]);
  },
);

test.each(['start = 1\ngaps = "skip"', 'start = "oldest"'])(
  "with %j, a module waits for a backfill that is expected",
  { tags: "long" },
  async (settings) => {
    const { db, datadir } = await fromCheckpoint();
    const endBackfill = db.expectBackfill();
    await load(db, settings);
    await db.modules.reload("a");
    await importAll(db, chain.response(20, 29));
    // Time enough to start, and to go wrong.
    await setTimeout(1500);
    await importAll(db, chain.response(1, 19));
    await expect.poll(() => db.modules.list()[0]?.cursor.slot, PATIENTLY).toBe(40);
    endBackfill();
    expect(await dump(datadir, "a")).toEqual((await indexOfWhole(chain.blocks)).index);
  },
);

test("a module skips what an expected backfill has not brought, once that has ended", async () => {
  const { db } = await fromCheckpoint();
  const endBackfill = db.expectBackfill();
  await load(db, 'start = 1\ngaps = "skip"');
  const caughtUp = db.modules.caughtUp();
  await importAll(db, chain.response(20, 29));
  endBackfill();
  await caughtUp;
  expect(db.modules.list()).toMatchObject([{ skippedRanges: [{ fromSlot: 1, toSlot: 19 }] }]);
});
