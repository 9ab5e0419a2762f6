// Small blocks must not cost disk, memory or time out of proportion to their size.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { expect, test, vi } from "vitest";
import { tables } from "../../../src/main/engine/store/schema.js";
import { TableReader } from "../../../src/main/engine/store/tables.js";
import { watchBuffers } from "../../support/buffers.js";
import { smallChain } from "../../support/chains.js";
import { backendOf, engineOf, importAll, open, responseOf } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { branches, slotsFrom } from "./support.js";

const { genesis } = smallChain({ slots: 1 });
const { start, empty } = branches(genesis);

test.each([
  ["in one stretch of slots", slotsFrom(102_400, 8)],
  ["each in a stretch of its own", slotsFrom(102_400, 8, 1024)],
])("of siblings that are due a large snapshot, %s, one stores it", async (_, slots) => {
  const options = { genesis, datadir: scratchFolder() };
  const [parent] = empty(start, [102_000]);
  const siblings = slots.flatMap((slot) => empty(parent!.state, [slot]));
  const first = await open(options);
  await importAll(first, [responseOf([parent!, ...siblings.slice(0, 4)])]);
  await first.close();
  const db = await open(options);
  await importAll(db, [responseOf(siblings)]);
  const roots = siblings.map(({ root }) => root);
  const rows = await new TableReader(backendOf(db)).requireMany(tables.snapshots, roots);
  expect(rows.map(({ length }) => length > 32)).toEqual([true, ...Array(7).fill(false)]);
  for (const { root, stateRoot } of siblings)
    expect((await db.getState(root))?.root).toBe(stateRoot);
  await db.verify();
});

test("an import rebuilds only a few large parent states before it commits", async () => {
  const trunk = empty(start, slotsFrom(100_000, 40));
  const side = trunk.slice(0, 30).flatMap(({ state }) => empty(state, [100_100]));
  const db = await open({ genesis, tuning: { stateCacheBytes: 1 } });
  await importAll(db, [responseOf(trunk)]);
  const { states, forkChoice } = engineOf(db);
  const load = states.loadPostState.bind(states);
  const uncommitted: number[] = [];
  vi.spyOn(states, "loadPostState").mockImplementation((...args) => {
    uncommitted.push(uncommitted.length - (forkChoice.tree.size - 1 - trunk.length));
    return load(...args);
  });
  await importAll(db, [responseOf(side)]);
  expect(uncommitted).toHaveLength(side.length);
  expect(Math.max(...uncommitted)).toBeLessThan(8);
});

test("blocks that are slow to add are committed in several turns", async () => {
  const chain = smallChain({ slots: 20 });
  const db = await open({ genesis });
  const { forkChoice } = engineOf(db);
  const addBlock = forkChoice.addBlock.bind(forkChoice);
  let inThisTurn = 0;
  let most = 0;
  vi.spyOn(forkChoice, "addBlock").mockImplementation((...args) => {
    if (inThisTurn++ === 0) setImmediate(() => (inThisTurn = 0));
    most = Math.max(most, inThisTurn);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6);
    return addBlock(...args);
  });
  const result = await importAll(db, chain.response());
  expect(result).toMatchObject({ imported: 20, bytes: chain.response()[0]!.length });
  expect(most).toBeLessThanOrEqual(4);
});

test.each([0, 3])(
  "with %i workers, a verifier's bytes stay although its import has failed",
  async (workers) => {
    const folder = scratchFolder();
    const [verifier, log] = [join(folder, "verifier.mjs"), join(folder, "log")];
    const [refused, others] = [smallChain({ slots: 2 }), empty(start, slotsFrom(3, 4))];
    writeFileSync(
      verifier,
      `import { appendFileSync } from "node:fs";
      import { setTimeout as sleep } from "node:timers/promises";
      export async function verify({ claims, proof }) {
        const slot = Number(claims.at(-1).slot);
        if (slot > 2) return true;
        if (slot === 1) return sleep(200, ${workers === 0});
        const before = Buffer.from(proof);
        appendFileSync(${JSON.stringify(log)}, "began ");
        for (let step = 0; step < 150 && before.equals(proof); step++) await sleep(10);
        if (!before.equals(proof)) appendFileSync(${JSON.stringify(log)}, "changed ");
        return true;
      }`,
    );
    const db = await open({ genesis, verifier, workers, tuning: { slabCount: 1 } });
    const stop = new AbortController();
    const first = db.importResponse(refused.response(), { signal: stop.signal });
    await vi.waitUntil(() => existsSync(log), 60_000);
    // Without workers one verification runs at a time, so that import ends by its signal.
    if (workers === 0) stop.abort();
    await importAll(db, [responseOf(others)]);
    expect((await first).failure).toBeDefined();
    await new Promise((resolve) => setTimeout(resolve, 100));
    expect(readFileSync(log, "utf8")).toBe("began ");
  },
);

test.each(["its signal", "close"])("an export whose reader has stopped ends on %s", async (how) => {
  const db = await smallChain({ slots: 100, proofBytes: 9000 }).engine();
  const buffers = watchBuffers(db);
  const [stop, receiver] = [new AbortController(), new PassThrough()];
  const exported = db.exportBlocks((response) => pipeline(response, receiver), {
    signal: stop.signal,
  });
  const code = exported.catch((error) => error.code);
  await vi.waitUntil(() => receiver.writableNeedDrain, 60_000);
  await (how === "close" ? db.close() : stop.abort());
  expect(await code).toBe(how === "close" ? "CLOSED" : "ABORTED");
  expect(buffers.inUse()).toBe(0);
});
