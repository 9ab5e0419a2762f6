import { expect, test } from "vitest";
import type { SyncPeer } from "../../../src/main/node/sync/peer-set.js";
import { VerityError } from "../../../src/shared/errors.js";
import { encodeFrames } from "../../../src/shared/wire/frames.js";
import {
  chunkPrefix,
  clockAt,
  peerOf,
  smallChain,
  stallingAfter,
  withWrongStateRoot,
} from "../../support/chains.js";
import { importAll, open, responseOf } from "../../support/engine.js";

const chain = smallChain({ slots: 100 });
const { genesis, tip } = chain;

const claimingTip = (id: string, requestRange: SyncPeer["requestRange"]): SyncPeer => ({
  id,
  status: { head: tip, finalized: tip },
  requestRange,
});

const alwaysSending = (id: string, bytes: Uint8Array) => chain.peer(id, () => [bytes]);

test("asks for each range once, and for none once it has the head", async () => {
  const db = await open({ genesis });
  const asked: number[][] = [];
  const peer = chain.peer("honest", (blocks, { from, to }) => {
    asked.push([from, to]);
    return [responseOf(blocks)];
  });
  const result = await db.syncFrom([peer], { rangeSlots: 40 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 100, faults: [] });
  expect(await db.syncFrom([peer])).toMatchObject({ outcome: "synced", imported: 0 });
  expect(asked).toEqual([
    [1, 41],
    [41, 81],
    [81, 101],
  ]);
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
  const liar = chain.peer("liar", (_, { from }) =>
    from === 1 ? [responseOf(blocks)] : stallingAfter(),
  );
  const peers = [liar, peerOf(await chain.engine())];
  const result = await db.syncFrom(peers, { rangeSlots: 20 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 100 });
  expect(result.faults).toMatchObject([{ peer: "liar", code, slot, invalid: true }]);
});

test("keeps what a peer sent before it fell silent, and cancels its requests", {
  tags: "long",
}, async () => {
  const db = await open({ genesis });
  const signals: AbortSignal[] = [];
  const silent = chain.peer("silent", (_, { from, signal }) => {
    signals.push(signal);
    return stallingAfter(...chain.response(from, 10));
  });
  const result = await db.syncFrom([silent], { timeoutMs: 200, rangeSlots: 50 });
  expect(result).toMatchObject({ outcome: "stalled", imported: 10 });
  expect(result.faults.at(-1)).toMatchObject({ peer: "silent", code: "TIMEOUT", invalid: false });
  expect(signals.map(({ aborted }) => aborted)).not.toContain(false);
});

test("retries a connection that breaks for as long as it brings blocks", async () => {
  const db = await open({ genesis });
  const flaky = chain.peer("flaky", function* (blocks) {
    yield responseOf(blocks.slice(0, 10));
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
  const peer = chain.peer("silent", (_, { from }) => stallingAfter(...chain.response(from, 10)));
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

test("after a short answer, asks only for the rest", async () => {
  const db = await open({ genesis });
  let sent = 0;
  const terse = chain.peer("terse", (blocks) => {
    sent += Math.min(blocks.length, 20);
    return [responseOf(blocks.slice(0, 20))];
  });
  const result = await db.syncFrom([terse], { rangeSlots: 50 });
  expect(result).toMatchObject({ outcome: "synced", head: tip, faults: [] });
  expect(sent).toBe(100);
});

test("does not blame a peer whose stream ends inside a chunk", async () => {
  const db = await open({ genesis });
  const dropping = chain.peer("dropping", (blocks) => [
    blocks.length > 30 ? responseOf(blocks.slice(0, 30)).subarray(0, -5) : responseOf(blocks),
  ]);
  const { outcome, faults } = await db.syncFrom([dropping], { rangeSlots: 100 });
  expect(outcome).toBe("synced");
  expect(faults).toMatchObject([{ code: "SOURCE_FAILED", invalid: false }]);
});

test.each([1, 7, 70_000])("reads a transport that reuses one buffer of %i bytes", async (size) => {
  const large = smallChain({ slots: size > 7 ? 30 : 3, proofBytes: size > 7 ? 150_000 : 300 });
  const reusing = large.peer("reusing", function* (blocks) {
    const buffer = Buffer.alloc(size);
    // Compressed frames, as most peers send.
    const bytes = Buffer.concat(
      blocks.map(({ ssz }) => encodeFrames(chunkPrefix(0, ssz.length), ssz)),
    );
    for (let at = 0; at < bytes.length; at += size)
      yield buffer.subarray(0, bytes.copy(buffer, 0, at));
  });
  const db = await open({ genesis });
  const result = await db.syncFrom([reusing], { aheadBytes: 2 ** 20 });
  expect(result).toMatchObject({ outcome: "synced", head: large.tip, faults: [] });
  for (const { slot, ssz } of large.blocks)
    expect(Buffer.compare((await db.getBlock(slot))?.ssz ?? Buffer.of(), ssz)).toBe(0);
});

test("times out a transport that never waits and never ends", async () => {
  const db = await open({ genesis });
  const spinning = chain.peer("spinning", function* () {
    for (;;) yield Buffer.alloc(0);
  });
  const result = await db.syncFrom([spinning], { timeoutMs: 30 });
  expect(result).toMatchObject({ outcome: "stalled", faults: [{ code: "TIMEOUT" }] });
});

test("finds a fork that lies below our finalized block", async () => {
  const db = await open({ genesis });
  await importAll(db, smallChain({ slots: 60, stalls: [{ from: 11, to: 14 }] }).response());
  expect(db.status().finalized.slot).toBeGreaterThan(50);
  const result = await db.syncFrom([chain.peer("first"), chain.peer("second")]);
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 90, faults: [] });
});
