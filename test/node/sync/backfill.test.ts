import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { encodeErrorChunk } from "../../../src/shared/wire/chunks.js";
import {
  checkpointOf,
  clockAt,
  peerOf,
  smallChain,
  withoutProof,
  withWrongStateRoot,
} from "../../support/chains.js";
import { importAll, open, responseOf, sharedChain } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { needsSharedData } from "../../support/needs.js";
import { sampled } from "../../support/sampled.js";

const chain = smallChain({ slots: 100 });
const { genesis } = chain;
const checkpointAt = async (slot: number) => checkpointOf(await chain.engine(), slot);

describe("from the known checkpoint", needsSharedData, () => {
  sampled(["with its block", "as a state alone"])(
    "%s, an engine catches up, backfills and serves another from genesis",
    async (form) => {
      const steady = sharedChain("steady");
      const state = join(steady.folder, "checkpoint/state.ssz");
      const block = join(steady.folder, "checkpoint/block.ssz");
      const checkpoint = form === "with its block" ? { state, block } : { state };
      const datadir = scratchFolder();
      const first = await open({ datadir, genesis: steady.genesis, checkpoint, workers: 1 });
      expect(first.status().anchor.slot).toBe(1500);
      await steady.importInto(first);
      const { head, justified, finalized } = steady.expected;
      expect(first.status()).toMatchObject({ head, justified, finalized, servedFromSlot: 0 });
      await first.close();

      const server = await open({ datadir, clock: clockAt(first, head.slot) });
      expect(server.serve.mayAdvertiseRanges()).toBe(true);
      const second = await open({ datadir: scratchFolder(), genesis: steady.genesis });
      const result = await second.syncFrom([peerOf(server)]);
      expect(result).toMatchObject({ outcome: "synced", head, imported: 2188, faults: [] });
      expect(sha256((await second.getState("head"))?.ssz ?? Buffer.of())).toBe(
        steady.expected.stateSszSha256[head.slot],
      );
    },
  );
});

test("only a gapless run lowers servedFromSlot, and holes survive restarts", async () => {
  const options = { datadir: scratchFolder(), genesis, checkpoint: await checkpointAt(80) };
  for (const [from, to, backfilled, servedFromSlot] of [
    [20, 39, 20, 80],
    [60, 80, 20, 60],
    [30, 59, 20, 20],
    [2, 19, 18, 2],
    [1, 80, 1, 0],
  ] as const) {
    const db = await open(options);
    expect(await importAll(db, chain.response(from, to))).toMatchObject({ backfilled });
    expect(db.status()).toMatchObject({ servedFromSlot, head: { slot: 80 } });
    await db.close();
  }
  const db = await open(options);
  expect(await db.getBlock(10)).toMatchObject({ root: chain.at(10).root, canonical: true });
  expect(await db.getBlock("genesis")).toMatchObject({ slot: 0, proof: undefined });
  await db.computeStates();
  expect(await db.getState(10)).toMatchObject({ blockRoot: chain.at(10).root });
});

test("an anchor without a proof holds the window until its own block arrives", {
  tags: "long",
}, async () => {
  const block = withoutProof(chain.at(80)).ssz;
  const { state } = await checkpointAt(80);
  for (const checkpoint of [{ state }, { state, block }]) {
    const options = { datadir: scratchFolder(), genesis, checkpoint };
    const first = await open(options);
    await importAll(first, chain.response(1, 79));
    await first.close();
    const db = await open(options);
    expect(db.status().servedFromSlot).toBe(81);
    expect(await db.importBlock(chain.at(80).ssz)).toMatchObject({ status: "backfilled" });
    expect(db.status().servedFromSlot).toBe(0);
  }
});

test("a block that is not in the anchor's history is refused", async () => {
  const db = await open({ genesis, checkpoint: await checkpointAt(80) });
  const result = await db.importResponse([responseOf([withWrongStateRoot(chain.at(79))])]);
  expect(result).toMatchObject({ backfilled: 0, failure: { code: "UNKNOWN_PARENT_BLOCK" } });
});

test("sync backfills newest first, as far as each peer reaches", async () => {
  const db = await open({ genesis, checkpoint: { state: (await checkpointAt(80)).state } });
  const pruned = peerOf(await chain.engine({ clock: clockAt(genesis, 3637) }), "pruned");
  expect(await db.syncFrom([pruned], { backfill: true, rangeSlots: 32 })).toMatchObject({
    imported: 20,
    backfilled: 44,
    servedFromSlot: 37,
    faults: [{ code: "RESOURCE_UNAVAILABLE" }],
  });
  const result = await db.syncFrom([peerOf(await chain.engine())], { backfill: true });
  expect(result).toMatchObject({ backfilled: 36, servedFromSlot: 0, faults: [] });
});

test("backfill asks for the rest of a short answer, and again after an outage", {
  tags: "long",
}, async () => {
  const db = await open({ genesis, checkpoint: await checkpointAt(80) });
  let refusals = 4;
  const peer = chain.peer("terse", (blocks, { from }) => [
    from < 80 && refusals-- > 0
      ? encodeErrorChunk("SERVER_ERROR", "busy")
      : responseOf(blocks.slice(0, 7)),
  ]);
  expect(await db.syncFrom([peer], { backfill: true })).toMatchObject({
    backfilled: 79,
    servedFromSlot: 0,
    faults: [{ code: "SERVER_ERROR", invalid: false }],
  });
});

test("backfill gets through many batches from a peer that sends three blocks an answer", async () => {
  const large = smallChain({ slots: 50, proofBytes: 100_000 });
  const checkpoint = await checkpointOf(await large.engine(), 50);
  const db = await open({ genesis: large.genesis, checkpoint });
  const peer = large.peer("terse", (blocks) => [responseOf(blocks.slice(0, 3))]);
  const options = {
    backfill: true,
    rangeSlots: 16,
    aheadBytes: 2 ** 20,
    signal: AbortSignal.timeout(60_000),
  };
  expect(await db.syncFrom([peer], options)).toMatchObject({ servedFromSlot: 0, faults: [] });
});

test("a block that comes without its proof is asked of another peer", async () => {
  const db = await open({ genesis, checkpoint: await checkpointAt(100) });
  const proofless = chain.peer("proofless", (blocks) => [responseOf(blocks.map(withoutProof))]);
  expect(await db.syncFrom([proofless, chain.peer("whole")], { backfill: true })).toMatchObject({
    servedFromSlot: 0,
    faults: [{ peer: "proofless", code: "NOT_FOUND", invalid: false }],
  });
});

test("backfill stops at the pruning cutoff", async () => {
  const long = smallChain({ slots: 23_000, missedSlotRate: 0.99 });
  const server = await long.engine({ serveAllProofs: true });
  const checkpoint = await checkpointOf(server, 23_000);
  const options = { datadir: scratchFolder(), genesis, checkpoint };
  const first = await open(options);
  const result = await first.syncFrom([peerOf(server)], { backfill: true });
  expect(result).toMatchObject({ backfilled: long.between(1400, 22_999).length, faults: [] });
  await first.close();
  const db = await open(options);
  expect(db.status().servedFromSlot).toBeLessThanOrEqual(1400);
  expect(await importAll(db, long.response())).toMatchObject({
    backfilled: 0,
    expired: long.between(1, 1399).length,
  });
});

test("a checkpoint must be whole, matched and of this chain", async () => {
  const { state, block } = await checkpointAt(80);
  const other = smallChain({ slots: 1, seed: 2 }).genesis;
  for (const [code, options] of [
    ["ANCHOR_STATE_ROOT_MISMATCH", { genesis, checkpoint: { state, block: chain.at(79).ssz } }],
    ["DECODE_ERROR", { genesis, checkpoint: { state: state.subarray(0, 500) } }],
    ["INVALID_CHECKPOINT", { genesis: other, checkpoint: { state, block } }],
  ] as const) {
    await expect(open(options)).rejects.toMatchObject({ code });
  }
});
