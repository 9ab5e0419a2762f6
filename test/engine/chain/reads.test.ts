import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { VerityError } from "../../../src/index.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { smallChain } from "../../support/chains.js";
import { importAll, open, responseOf } from "../../support/engine.js";
import { branches, slotsFrom, WatchedBackend } from "./support.js";

const { genesis } = smallChain({ slots: 1 });
const { start, empty } = branches(genesis);
const stalled = empty(start, slotsFrom(1, 1100));

async function watched(blocks = stalled.slice(0, 10)) {
  const backend = new WatchedBackend();
  const db = await open({ genesis, tuning: { stateCacheBytes: 1 } }, { backend });
  await importAll(db, [responseOf(blocks)]);
  return { db, backend };
}

test.each([
  ["state_roots", "a lookup"],
  ["state_snapshots", "a rebuild"],
  ["block_headers", "the tree"],
])("a failure to read %s for %s is passed on as it is, and not remembered", async (table) => {
  const { db, backend } = await watched();
  const readAll = async () => [
    (await db.getForkChoiceTree()).length,
    await db.getHeader(`0x${"ff".repeat(32)}`),
    (await db.getState(3))?.slot,
  ];
  // The first read of `state_roots` is the lookup itself, and the second the check of the index.
  let reads = table === "state_roots" ? 0 : 1;
  backend.onRead = (family) => {
    if (family === table && ++reads === 2) throw new VerityError("IO_ERROR", "for a moment");
  };
  await expect(readAll()).rejects.toMatchObject({ code: "IO_ERROR" });
  expect(await readAll()).toEqual([11, undefined, 3]);
});

test("a block's parent state is rebuilt while readers wait for theirs", async () => {
  const { db, backend } = await watched();
  const [reached, released] = [deferred(), deferred()];
  backend.onRead = (family) => {
    if (family !== "state_snapshots") return undefined;
    backend.onRead = () => {};
    reached.resolve();
    return released.promise;
  };
  const readers = Promise.all([2, 3, 4].map((slot) => db.getState(slot)));
  await reached.promise;
  const [block] = empty(stalled[2]!.state, [20]);
  expect(await db.importBlock(block!.ssz)).toMatchObject({ status: "imported" });
  released.resolve();
  expect((await readers).map((state) => state?.slot)).toEqual([2, 3, 4]);
});

test("callers share the weighing of a long tree, and each gets a list of its own", async () => {
  const { db, backend } = await watched(stalled);
  let headerReads = 0;
  backend.onRead = (family) => family === "block_headers" && headerReads++;
  const trees = await Promise.all(Array.from({ length: 64 }, () => db.getForkChoiceTree()));
  expect(headerReads).toBe(1);
  trees[0]!.length = 0;
  expect(trees[63]!.map(({ slot }) => slot)).toEqual(slotsFrom(0, 1101));
});

test("the event loop turns between any two trees that are asked for together", async () => {
  const { db } = await watched(stalled);
  let turn = 0;
  const turns: number[] = [];
  const trees = Promise.all(
    slotsFrom(0, 8).map((from) => db.getForkChoiceTree(from).finally(() => turns.push(turn))),
  );
  for (; turns.length < 8; turn++) await setImmediate();
  expect((await trees).map((tree) => tree[0]?.slot)).toEqual(slotsFrom(0, 8));
  expect(new Set(turns).size).toBe(8);
});
