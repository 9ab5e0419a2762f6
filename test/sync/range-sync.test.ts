import { expect, test } from "vitest";
import type { SyncPeer } from "../../src/main/sync/range-request.js";
import { VerityError } from "../../src/shared/errors.js";
import { BlocksByRangeRequest } from "../../src/shared/ssz/types.js";
import { decodeRequest } from "../../src/shared/wire/chunks.js";
import {
  clockAt,
  peerOf,
  smallChain,
  stallingAfter,
  withWrongStateRoot,
} from "../support/chains.js";
import { importAll, open, responseOf } from "../support/engine.js";

const chain = smallChain({ slots: 100 });
const { genesis, tip } = chain;
const startOf = (request: Uint8Array) =>
  Number(BlocksByRangeRequest.deserialize(decodeRequest(request)).startSlot);

const claimingTip = (id: string, requestRange: SyncPeer["requestRange"]): SyncPeer => ({
  id,
  status: { head: tip, finalized: tip },
  requestRange,
});

const alwaysSending = (id: string, bytes: Uint8Array) =>
  claimingTip(id, async function* () {
    yield bytes;
  });

test("asks for the next range while the last one imports", async () => {
  const [server, db] = [await chain.engine(), await open({ genesis })];
  const asked: [start: number, head: number][] = [];
  const peer = claimingTip("honest", (request) => {
    asked.push([startOf(request), db.status().head.slot]);
    return server.serve.blocksByRange(request);
  });
  const result = await db.syncFrom([peer], { rangeSlots: 40 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 100, faults: [] });
  expect(asked).toEqual([
    [1, 0],
    [41, 0],
    [81, 40],
  ]);
  expect(await db.syncFrom([peer])).toMatchObject({ outcome: "synced", imported: 0 });
  expect(asked).toHaveLength(3);
});

test("passes over empty ranges", async () => {
  const sparse = smallChain({ slots: 400, missedSlotRate: 0.97 });
  const db = await open({ genesis });
  const result = await db.syncFrom([peerOf(await sparse.engine())], { rangeSlots: 5 });
  expect(result).toMatchObject({ outcome: "synced", head: sparse.tip, faults: [] });
});

test.each([
  ["STATE_ROOT_MISMATCH", 10, [...chain.between(1, 9), withWrongStateRoot(chain.at(10))]],
  ["BLOCK_OUTSIDE_REQUEST", 21, chain.between(1, 21)],
  ["BLOCK_OUTSIDE_REQUEST", 3, [...chain.between(1, 5), chain.at(3)]],
  ["DECODE_ERROR", undefined, [{ ssz: Buffer.alloc(300) }]],
])("blames a peer for %s at slot %s, and goes on with another", async (code, slot, blocks) => {
  const db = await open({ genesis });
  const peers = [alwaysSending("liar", responseOf(blocks)), peerOf(await chain.engine())];
  const result = await db.syncFrom(peers, { rangeSlots: 20 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 100 });
  expect(result.faults).toMatchObject([{ peer: "liar", code, slot, invalid: true }]);
});

test("keeps what a peer sent before it fell silent, and cancels its requests", async () => {
  const db = await open({ genesis });
  const signals: AbortSignal[] = [];
  const silent = claimingTip("silent", (request, signal) => {
    signals.push(signal);
    return stallingAfter(...chain.response(startOf(request), 10));
  });
  const result = await db.syncFrom([silent], { timeoutMs: 200, rangeSlots: 50 });
  expect(result).toMatchObject({ outcome: "stalled", imported: 10 });
  expect(result.faults.at(-1)).toMatchObject({ peer: "silent", code: "TIMEOUT", invalid: false });
  expect(signals.map(({ aborted }) => aborted)).not.toContain(false);
});

test("retries a connection that breaks for as long as it brings blocks", async () => {
  const db = await open({ genesis });
  const flaky = claimingTip("flaky", async function* (request) {
    yield* chain.response(startOf(request), startOf(request) + 29);
    throw new Error("connection reset");
  });
  const result = await db.syncFrom([flaky]);
  expect(result).toMatchObject({ outcome: "synced", head: tip });
  expect(result.faults[0]).toMatchObject({ code: "SOURCE_FAILED", invalid: false });
});

test.each(["DATABASE_CORRUPT", "BUSY", "CLOSED"] as const)(
  "takes a transport's own %s for the peer's failure, not for ours",
  async (code) => {
    const db = await open({ genesis });
    const broken = claimingTip("broken", () => Promise.reject(new VerityError(code, "far away")));
    const result = await db.syncFrom([broken, peerOf(await chain.engine())]);
    expect(result).toMatchObject({ outcome: "synced", head: tip });
    expect(result.faults).toMatchObject([{ peer: "broken", code: "SOURCE_FAILED" }]);
  },
);

test("does not count a head that never arrives as synced", async () => {
  const db = await open({ genesis });
  const result = await db.syncFrom([alwaysSending("boaster", new Uint8Array())]);
  expect(result).toMatchObject({ outcome: "stalled", faults: [{ code: "NOT_FOUND" }] });
});

test("says that a checkpoint is required only when no peer holds the blocks", async () => {
  const db = await open({ genesis });
  const pruned = peerOf(await chain.engine({ clock: clockAt(genesis, 3650) }), "pruned");
  expect(await db.syncFrom([pruned])).toMatchObject({
    outcome: "checkpoint-required",
    faults: [{ peer: "pruned", code: "RESOURCE_UNAVAILABLE", invalid: false }],
  });
  expect((await db.syncFrom([pruned, peerOf(await chain.engine())])).outcome).toBe("synced");
});

test.each([40, 100, 120])("leaves a minority fork that reaches slot %i", async (slots) => {
  const db = await open({ genesis });
  await importAll(db, smallChain({ slots, stalls: [{ from: 21, to: slots }] }).response());
  const result = await db.syncFrom([peerOf(await chain.engine())], { rangeSlots: 16 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 80, faults: [] });
});

test("ends on abort and on close, while a peer stalls", async () => {
  const db = await open({ genesis });
  const peer = claimingTip("silent", (request) =>
    stallingAfter(...chain.response(startOf(request), 10)),
  );
  const stop = new AbortController();
  const options = { signal: stop.signal, onProgress: () => stop.abort() };
  expect(await db.syncFrom([peer], options)).toMatchObject({ outcome: "aborted", faults: [] });
  const syncing = db.syncFrom([peer]);
  await db.close();
  expect((await syncing).outcome).toBe("aborted");
});

test("leaves a recent fork although the finalized block lies below the peer's window", async () => {
  const db = await open({ genesis, clock: clockAt(genesis, 3630) });
  await importAll(db, smallChain({ slots: 90, stalls: [{ from: 10, to: 90 }] }).response());
  const majority = smallChain({ slots: 100, stalls: [{ from: 10, to: 70 }] });
  const peer = peerOf(await majority.engine({ clock: clockAt(genesis, 3630) }));
  expect(await db.syncFrom([peer])).toMatchObject({ outcome: "synced", head: majority.tip });
});

test("still requires a checkpoint when the peer's window does not connect", async () => {
  const clock = clockAt(genesis, 3630);
  const db = await open({ genesis, clock });
  const result = await db.syncFrom([peerOf(await chain.engine({ clock }))]);
  expect(result).toMatchObject({ outcome: "checkpoint-required", imported: 0 });
});

test("follows a peer that cuts every response short", async () => {
  const db = await open({ genesis });
  const terse = claimingTip("terse", async function* (request) {
    yield* chain.response(startOf(request), startOf(request) + 19);
  });
  const result = await db.syncFrom([terse], { rangeSlots: 50 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, faults: [] });
});

test("does not blame a peer whose stream ends inside a chunk", async () => {
  const db = await open({ genesis });
  const dropping = claimingTip("dropping", async function* (request) {
    const whole = Buffer.concat(chain.response(startOf(request), startOf(request) + 29));
    yield startOf(request) > 80 ? whole : whole.subarray(0, -5);
  });
  const { outcome, faults } = await db.syncFrom([dropping], { rangeSlots: 100 });
  expect(outcome).toBe("synced");
  expect(faults[0]).toMatchObject({ code: "SOURCE_FAILED", invalid: false });
});
