import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { smallChain, stallingAfter } from "../../support/chains.js";
import { engineOf, importAll, open, responseOf } from "../../support/engine.js";
import { isPending } from "../../support/gated-backend.js";
import {
  a1,
  a2,
  a3,
  altered,
  child,
  g,
  genesis,
  single,
  startNode,
  vote,
} from "../../support/test-node.js";

const verifier = new URL("./moody-verifier.mjs", import.meta.url);
const [NEVER_ANSWERS, BLOCKS_ITS_THREAD, EXITS] = [0xa1, 0xa2, 0xa3];

test("a live block is decoded and checked in the pool, with priority", async () => {
  const db = await open({ genesis, workers: 1 });
  const tasks = vi.spyOn(engineOf(db).pool, "run");
  await db.importBlock(a1.ssz);
  expect(tasks.mock.calls.map(([kind, , priority]) => [kind, priority])).toEqual([
    ["decode", "block"],
    ["checkRoots", "block"],
  ]);
});

test.each([0, 2])("a chain given all at once goes in, with %i workers", async (workers) => {
  const chain = smallChain({ slots: 60 });
  const db = await open({ genesis: chain.genesis, workers });
  const results = await Promise.all(
    chain.blocks.map(({ ssz }) => db.importBlock(ssz, { wait: false })),
  );
  expect(new Set(results.map(({ status }) => status))).toEqual(new Set(["imported"]));
  expect([db.status().head, engineOf(db).blockSlabs.inUse]).toEqual([chain.tip, 0]);
});

test("identical copies in flight are verified once, and a refusal names its block", async () => {
  const db = await open({ genesis, verifier, workers: 0 });
  const tasks = vi.spyOn(engineOf(db).pool, "run");
  const results = await Promise.all([1, 2, 3].map(() => db.importBlock(a1.ssz)));
  expect(results.map(({ status }) => status)).toEqual(["imported", "known", "known"]);
  expect(tasks.mock.calls.filter(([kind]) => kind === "verifyBlock")).toHaveLength(1);
  await expect(db.importBlock(a3.ssz, { wait: false })).rejects.toMatchObject({
    code: "UNKNOWN_PARENT_BLOCK",
    slot: 3,
    root: a3.root,
    missingRoot: a2.root,
  });
});

test.each([NEVER_ANSWERS, BLOCKS_ITS_THREAD])(
  "with one worker, hung messages (%i) hold up neither the real block, its child nor closing",
  { tags: "long" },
  async (mood) => {
    const { db } = await startNode(9, {
      verifier,
      workers: 1,
      tuning: { taskTimeoutMs: 3_600_000 },
    });
    const hung = Promise.allSettled([
      db.importBlock(altered(a1, {}, Buffer.of(mood))),
      db.submitAttestation(single(vote([0], g), mood)),
    ]);
    const real = [a1, a2].map((block) =>
      db.importBlock(altered(block, {}, Buffer.of(0)), { wait: false }),
    );
    expect(await Promise.all(real)).toMatchObject([{ status: "imported" }, { status: "imported" }]);
    expect(await isPending(hung)).toBe(true);
    await db.close();
    expect(await hung).toMatchObject([
      { reason: { code: "CLOSED" } },
      { reason: { code: "CLOSED" } },
    ]);
  },
);

test("more hung votes than can be set aside still hold up no block", async () => {
  const { db } = await startNode(9, { verifier, tuning: { taskTimeoutMs: 3_600_000 } });
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const tasks = vi.spyOn(engineOf(db).pool, "run");
  const votes = [0, 1, 2, 3].flatMap((voter) =>
    [0, 1].map((slot) => single(vote([voter], g, { slot }), NEVER_ANSWERS)),
  );
  const hung = Promise.allSettled(votes.map((ssz) => db.submitAttestation(ssz)));
  const startedAfterASecond = () => {
    vi.advanceTimersByTime(1000);
    return tasks.mock.calls.length;
  };
  // The votes are all in the pool, and five have a thread: four set aside, one with the turn.
  await vi.waitUntil(() => startedAfterASecond() === votes.length && vi.getTimerCount() >= 5, {
    timeout: 20_000,
  });
  expect(await isPending(hung)).toBe(true);
  for (const block of [a1, a2])
    expect((await db.importBlock(altered(block, {}, Buffer.of(0)))).status).toBe("imported");
});

test("a verifier's crash fails its own block alone", async () => {
  const { db } = await startNode(9, { verifier, workers: 2 });
  const blocks = [0, EXITS, 0, 0].map((mood, at) => altered(child(g, at + 1), {}, Buffer.of(mood)));
  const results = await Promise.all(
    blocks.map((ssz) =>
      db.importBlock(ssz).then(
        ({ status }) => status,
        ({ code }) => code,
      ),
    ),
  );
  expect(results).toEqual(["imported", "WORKER_FAILED", "imported", "imported"]);
});

test("idle and trickling sources leave the only slab to another import, and lose nothing", async () => {
  const chain = smallChain({ slots: 20 });
  const bytes = responseOf(chain.blocks);
  const db = await open({ genesis: chain.genesis, tuning: { slabCount: 1 } });
  let isTrickling = true;
  async function* trickle() {
    let at = 0;
    for (; isTrickling; at++) yield await sleep(1, bytes.subarray(at, at + 1));
    yield bytes.subarray(at);
  }
  void db.importResponse(stallingAfter(bytes.subarray(0, 9)));
  const slow = importAll(db, trickle());
  await sleep(50);
  expect((await importAll(db, [bytes])).head).toEqual(chain.tip);
  expect(await isPending(slow)).toBe(true);
  isTrickling = false;
  expect(await slow).toMatchObject({ bytes: bytes.length, last: chain.tip });
});
