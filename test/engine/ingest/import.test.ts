import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import type { Database } from "../../../src/main/database/database.js";
import type { ImportProgress } from "../../../src/main/engine/ingest/import-result.js";
import { generateChain } from "../../../src/main/testing/generate/generate-chain.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { encodeChunk, encodeErrorChunk } from "../../../src/shared/wire/chunks.js";
import { clockAt, smallChain, stallingAfter, withWrongStateRoot } from "../../support/chains.js";
import {
  backendOf,
  dumpTables,
  engineOf,
  importAll,
  open,
  responseOf,
} from "../../support/engine.js";
import { GatedBackend, isPending } from "../../support/gated-backend.js";

const chain = smallChain({ slots: 40 });
const bytes = responseOf(chain.blocks);
const bytesBefore = (slot: number) => responseOf(chain.between(1, slot - 1)).length;
const options = {
  genesis: chain.genesis,
  clock: clockAt(chain.genesis, 40),
  tuning: { slabBlocks: 3, slabCount: 2 },
};
const tablesOf = (db: Database) => dumpTables(backendOf(db));

test("any split of the input and any size of slab store the same rows", async () => {
  const forked = smallChain({ slots: 40, forkRate: 0.2 });
  const input = responseOf(forked.blocks);
  const expected = await tablesOf(await forked.engine());
  const pieceSizes = fc.array(fc.oneof(fc.nat(3), fc.nat(2000)), { maxLength: 200, size: "max" });
  const tunings = fc.record({
    slabBytes: fc.integer({ min: 1, max: 5000 }),
    slabBlocks: fc.integer({ min: 1, max: 9 }),
    slabCount: fc.integer({ min: 1, max: 3 }),
  });
  const property = fc.asyncProperty(pieceSizes, tunings, async (sizes, tuning) => {
    const db = await open({ ...options, tuning });
    let at = 0;
    const pieces = [...sizes, input.length].map((size) => {
      at += size;
      return input.subarray(at - size, at);
    });
    expect(await importAll(db, pieces)).toMatchObject({ imported: 40, bytes: input.length });
    expect(await tablesOf(db)).toEqual(expected);
    await db.close();
  });
  const byteByByte = Array<number>(input.length).fill(1);
  const examples: [number[], { slabBytes: number; slabBlocks: number; slabCount: number }][] = [
    [byteByByte, { slabBytes: 1, slabBlocks: 1, slabCount: 1 }],
  ];
  await fc.assert(property, { seed: 1, numRuns: 12, examples });
});

describe.each([0, 2])("with %i workers", (workers) => {
  test("a failure says where it lies, keeps all before it, and returns the slabs", async () => {
    const good = encodeChunk(0, chain.at(20).ssz);
    const rest = bytes.subarray(bytesBefore(21));
    const db = await open({ ...options, workers });
    for (const [code, slot, tail] of [
      ["STATE_ROOT_MISMATCH", 20, [responseOf([withWrongStateRoot(chain.at(20))]), rest]],
      ["UNKNOWN_PARENT_BLOCK", 21, [rest]],
      ["DECODE_ERROR", undefined, [Buffer.from(good).fill(0x55, good.length - 4), rest]],
      ["DECODE_ERROR", undefined, [good.subarray(0, -1)]],
      ["SERVER_ERROR", undefined, [encodeErrorChunk("SERVER_ERROR", "busy"), good]],
      ["INVALID_ARGUMENT", undefined, ["text" as unknown as Buffer]],
    ] as const) {
      const { failure, ...kept } = await db.importResponse([...chain.response(1, 19), ...tail]);
      expect([failure?.code, failure?.slot, failure?.byteOffset]).toEqual([
        code,
        slot,
        bytesBefore(20),
      ]);
      expect(kept).toMatchObject({
        head: { slot: 19 },
        last: { slot: 19 },
        bytes: bytesBefore(20),
      });
      expect(Object.keys((await tablesOf(db)).block_headers ?? {})).toHaveLength(20);
      expect(engineOf(db).slabs.inUse).toBe(0);
    }
    expect(await importAll(db, [bytes])).toMatchObject({ known: 19, imported: 21 });
  });

  test("concurrent imports store each block once", async () => {
    const db = await open({ ...options, workers });
    const results = await Promise.all([1, 2, 3, 4].map(() => importAll(db, [bytes])));
    expect(results.reduce((sum, { imported }) => sum + imported, 0)).toBe(40);
    expect(await tablesOf(db)).toEqual(await tablesOf(await chain.engine()));
    expect(engineOf(db).slabs.inUse).toBe(0);
  });
});

test("stored blocks cost only their decoding", async () => {
  const db = await chain.engine();
  const tasks = vi.spyOn(engineOf(db).pool, "run");
  const writes = vi.spyOn(backendOf(db), "write");
  expect(await importAll(db, [bytes])).toMatchObject({ known: 40, imported: 0 });
  expect(new Set(tasks.mock.calls.map(([kind]) => kind))).toEqual(new Set(["decode"]));
  expect(writes).not.toHaveBeenCalled();
});

test("progress ascends, counts only what is committed, and outlives a listener's error", async () => {
  const db = await open(options);
  const seen: [ImportProgress, number][] = [];
  const result = await db.importResponse([bytes], {
    onProgress: (progress) => {
      seen.push([progress, db.status().head.slot]);
      throw new Error("a careless listener");
    },
  });
  const counts = seen.map(([{ imported }]) => imported);
  expect(counts.length).toBeGreaterThan(1);
  expect(counts).toEqual([...new Set(counts)].sort((a, b) => a - b));
  for (const [{ imported }, headSlot] of seen) expect(imported).toBeLessThanOrEqual(headSlot);
  expect(result).toEqual({ ...seen.at(-1)?.[0], imported: 40, head: chain.tip });
});

test.each([
  ["a busy source", () => [bytes]],
  ["a source stalled inside a chunk", () => stallingAfter(bytes.subarray(0, bytesBefore(3) + 9))],
])("an abort ends %s, and the result tells what was kept", async (_name, source) => {
  const db = await open(options);
  const stop = new AbortController();
  const result = await db.importResponse(source(), {
    signal: stop.signal,
    onProgress: () => stop.abort(),
  });
  expect(result.failure).toMatchObject({ code: "ABORTED", byteOffset: result.bytes });
  expect(result.bytes).toBe(bytesBefore(db.status().head.slot + 1));
  expect(engineOf(db).slabs.inUse).toBe(0);
});

test("an endless source is read no further than the slabs allow, and is then closed", async () => {
  const backend = new GatedBackend();
  const db = await open(options, { backend });
  const gate = backend.holdSyncs();
  const closed = deferred();
  let sent = 0;
  function* source() {
    try {
      for (const block of generateChain({
        slots: 2 ** 18,
        validators: 4,
        proofBytes: 0,
      }).response()) {
        sent++;
        yield block;
      }
    } finally {
      closed.resolve();
    }
  }
  const stop = new AbortController();
  const importing = db.importResponse(source(), { signal: stop.signal });
  await gate.reached;
  for (let turn = 0; turn < 300; turn++) await isPending(importing);
  expect(sent).toBeLessThan(40);
  stop.abort();
  gate.release();
  await Promise.all([importing, closed.promise]);
});

test("a failed write ends even a stalled import, and stops the writer", async () => {
  const backend = new GatedBackend();
  const db = await open(options, { backend });
  backend.failsWrites = true;
  const failed = { code: "IO_ERROR" };
  await expect(db.importResponse(stallingAfter(bytes))).rejects.toMatchObject(failed);
  backend.failsWrites = false;
  await expect(db.importResponse([bytes])).rejects.toMatchObject(failed);
  expect([db.status().head.slot, engineOf(db).slabs.inUse]).toEqual([0, 0]);
});

test("only a commit that moves finality syncs, and nothing sees it before that", async () => {
  const backend = new GatedBackend();
  const db = await open({ ...options, clock: clockAt(chain.genesis, 3) }, { backend });
  expect(backend.syncs).toBe(1);
  await importAll(db, chain.response(1, 2));
  await db.tick({ interval: 19 });
  expect([backend.syncs, db.status().finalized.slot]).toEqual([1, 0]);

  const gate = backend.holdSyncs();
  const listener = vi.fn();
  db.on("finalized", listener);
  const importing = db.importResponse(chain.response(3, 4));
  await gate.reached;
  expect(await isPending(importing)).toBe(true);
  expect([db.status().head.slot, await db.getHeader(3), listener.mock.calls]).toEqual([
    2,
    undefined,
    [],
  ]);
  gate.release();
  await importing;
  expect([backend.syncs, db.status().finalized.slot]).toEqual([2, 2]);
});

test("ticks and gossip are served in the middle of a long import", async () => {
  const long = smallChain({ slots: 1500 });
  const db = await open({
    genesis: long.genesis,
    clock: clockAt(long.genesis, 1500),
    tuning: { slabBlocks: 16 },
  });
  const begun = deferred();
  const importing = db.importResponse(long.response(), { onProgress: () => begun.resolve() });
  await begun.promise;
  const rival = smallChain({ slots: 2, stalls: [{ from: 1, to: 2 }] }).at(2);
  const [block] = await Promise.all([db.importBlock(rival.ssz), db.tick({ interval: 7504 })]);
  expect(block.status).toBe("imported");
  expect(db.status().interval).toBe(7504);
  expect(db.status().head.slot).toBeLessThan(1000);
  expect((await importing).head).toEqual(long.tip);
});
