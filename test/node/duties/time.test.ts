import { expect, onTestFinished, test, vi } from "vitest";
import { open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import {
  a1,
  aggregate,
  byRoot,
  child,
  g,
  genesis,
  ref,
  rejectedAs,
  startNode,
  vote,
} from "../../support/test-node.js";

test("the ticker ticks as each interval begins, through a jump, until stopped or closed", async () => {
  const now = genesis.genesisTime * 1000 - 1000;
  vi.useFakeTimers({ now, toFake: ["Date", "setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const db = await open({ genesis, clock: () => Date.now() });
  const intervals: number[] = [];
  db.on("tick", ({ interval }) => intervals.push(interval));
  const after = async (ms: number) => {
    await vi.advanceTimersByTimeAsync(ms);
    await db.flush();
    return intervals.splice(0);
  };
  const timers = vi.getTimerCount();
  const stop = db.startTicker();
  expect(await after(1799)).toEqual([]);
  expect(await after(1)).toEqual([1]);
  expect(await after(2400)).toEqual([2, 3, 4]);
  vi.setSystemTime(Date.now() + 80_000);
  expect(await after(800)).toEqual([105]);
  expect(db.status().interval).toBe(105);
  stop();
  expect(await after(1600)).toEqual([]);
  db.startTicker();
  expect(await after(0)).toEqual([107]);
  await db.close();
  expect(vi.getTimerCount()).toBeLessThanOrEqual(timers);
  expect(() => db.startTicker()).toThrow(expect.objectContaining(rejectedAs("CLOSED")));
});

test("a tick is announced once, also when a proposer got there first", async () => {
  const { db } = await startNode(1, {});
  const ticks: unknown[] = [];
  db.on("tick", (tick) => ticks.push(tick));
  await db.proposalHead(1);
  await Promise.all([db.tick(), db.tick(), db.tick({ interval: 2 })]);
  expect(ticks).toEqual([{ slot: 1, interval: 5 }]);
  expect(await db.metrics()).toContain("\nlean_tick_interval_duration_seconds_count 1\n");
});

test.each([false, true])(
  "fork choice follows a clock that came back; restart %s",
  async (restarts) => {
    const warn = vi.fn();
    const node = await startNode(2, { datadir: scratchFolder(), logger: { warn, error: warn } });
    const [loser, winner] = byRoot(a1, child(g, 2));
    await node.add(loser, winner);
    node.time.interval = 40_000_000;
    await node.db.tick();
    node.time.interval = 12;
    if (restarts) await node.db.close();
    const db = restarts ? await node.reopen() : node.db;
    await db.tick();
    await db.submitAggregate(aggregate(vote([0], loser)));
    node.time.interval = 14;
    await db.tick();
    expect(db.status()).toMatchObject({ interval: 14, head: ref(loser) });
    expect(warn.mock.calls).toEqual([
      [expect.stringMatching(/clock is at slot 2, .* slot 8000000/)],
    ]);
  },
);

test("duties pause above a lag of 4, and resume at 2 or when the network has stalled", async () => {
  const { db, time, add } = await startNode(0, {});
  const at = (slot: number) => {
    time.interval = 5 * slot;
    return db.shouldRunDuties();
  };
  expect([at(0), at(4), at(5), at(8), at(9)]).toEqual([true, true, false, false, true]);
  const b4 = child(g, 4);
  const b6 = child(b4, 6);
  const b7 = child(b6, 7);
  await add(b4);
  // Nobody asks while the lag is 5, but the tick notes it.
  await db.tick();
  await add(b6);
  expect(at(9)).toBe(false);
  await add(b7);
  expect(at(9)).toBe(true);

  // A fresh block on another branch shows that the network is not stalled.
  await db.submitAggregate(aggregate(vote([0], b7)));
  time.interval = 100;
  await db.tick();
  expect(at(20)).toBe(true);
  await add(child(g, 12));
  expect([db.status().head.slot, at(20), at(21)]).toEqual([7, false, true]);
});
