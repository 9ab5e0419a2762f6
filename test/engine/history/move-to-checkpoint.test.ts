import { describe, expect, test } from "vitest";
import type { Database } from "../../../src/index.js";
import { Random } from "../../../src/main/testing/generate/random.js";
import { Block, SignedBlock, State } from "../../../src/ssz.js";
import { SparseChain } from "../../reliability/support/sparse-chain.js";
import { checkpointOf, clockAt, smallChain, withWrongStateRoot } from "../../support/chains.js";
import {
  backendOf,
  collect,
  dumpTables,
  importAll,
  open,
  responseOf,
} from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { branches, slotsFrom } from "../chain/support.js";

const chain = smallChain({ slots: 60 });
const { genesis } = chain;
const clock = clockAt(genesis, 60);
const ranges = (...ends: number[][]) => ends.map(([fromSlot, toSlot]) => ({ fromSlot, toSlot }));
const checkpointAt = async (slot: number) => checkpointOf(await chain.engine(), slot);

async function stoppedAt(slot: number, datadir?: string) {
  const db = await open({ genesis, clock, datadir });
  await importAll(db, chain.response(1, slot));
  return db;
}

async function exported(db: Database, options: object) {
  let bytes: Buffer | undefined;
  await db.exportBlocks(async (chunks) => {
    bytes = await collect(chunks);
  }, options);
  return bytes;
}

describe("a move to a checkpoint", () => {
  test("keeps all that could be read, also after a reopen, and says what is held", async () => {
    const datadir = scratchFolder();
    const before = await stoppedAt(20, datadir);
    await before.signing.reserve(1, "attestation", 20);
    const read = async (db: Database) => ({
      blocks: await Promise.all(slotsFrom(0, 21).map((slot) => db.getBlock(slot))),
      states: await Promise.all(slotsFrom(0, 21).map((slot) => db.getState(slot))),
      byStateRoot: await db.getHeader((await db.getState(7))!.root),
      response: await exported(db, { from: 1, to: 20 }),
      watermarks: db.signing.export().watermarks,
    });
    const readBefore = await read(before);
    const view = before.openView();
    const events: string[] = [];
    for (const name of ["reorg", "head", "finalized"] as const)
      before.on(name, () => events.push(name));

    const checkpoint = { slot: 50, root: chain.at(50).root };
    const result = await before.moveToCheckpoint(await checkpointAt(50));
    expect(result).toEqual({ ...checkpoint, moved: true });
    expect(events).toEqual(["head", "finalized"]);
    expect(view.status().head.slot).toBe(20);
    expect(await view.getBlock(50)).toBeUndefined();
    await importAll(before, chain.response(51));

    const expectMoved = async (db: Database) => {
      expect(await read(db)).toEqual(readBefore);
      expect(db.status()).toMatchObject({ head: chain.tip, anchor: checkpoint, checkpoint });
      const held = ranges([0, 20], [50, 60]);
      expect(db.getHistory()).toEqual({ blocks: held, proofs: held, states: held });
      expect(await db.getBlock(30)).toBeUndefined();
      await db.verify();
    };
    await expectMoved(before);
    await before.close();
    await expectMoved(await open({ datadir, clock }));
  });

  test("changes nothing if the checkpoint is not ahead", async () => {
    const db = await stoppedAt(20);
    const tables = await dumpTables(backendOf(db));
    for (const slot of [5, 20])
      expect(await db.moveToCheckpoint(await checkpointAt(slot))).toMatchObject({ moved: false });
    expect(await dumpTables(backendOf(db))).toEqual(tables);
  });

  test("is refused, with the reason, for a checkpoint that does not continue the chain", async () => {
    const db = await stoppedAt(20);
    const tables = await dumpTables(backendOf(db));
    const refusal = (checkpoint: { state: Uint8Array }, reason: RegExp) =>
      expect(db.moveToCheckpoint(checkpoint)).rejects.toMatchObject({
        code: "INVALID_CHECKPOINT",
        message: expect.stringMatching(reason),
      });
    const otherChain = smallChain({ slots: 30, seed: 9 });
    await refusal(await checkpointOf(await otherChain.engine(), 30), /another chain/);

    const { start, empty } = branches(genesis);
    const otherBranch = await open({ genesis });
    await importAll(otherBranch, [responseOf(empty(start, [3, 30, 70]))]);
    await refusal(await checkpointOf(otherBranch, 30), /without this database's finalized block/);

    const forged = State.deserialize((await checkpointAt(50)).state);
    forged.historicalBlockHashes[3] = new Uint8Array(32).fill(1);
    await refusal({ state: State.serialize(forged) }, /another history/);
    expect(await dumpTables(backendOf(db))).toEqual(tables);

    const early = await open({ genesis, clock: clockAt(genesis, 30) });
    await expect(early.moveToCheckpoint(await checkpointAt(50))).rejects.toThrow(/in the future/);
  });

  test("leaves the node's own branch readable, and follows it no more", async () => {
    const { start, empty, voting } = branches(genesis);
    const common = voting(start, slotsFrom(1, 8));
    const own = empty(common.at(-1)!.state, [10, 30, 55]);
    const theirs = voting(common.at(-1)!.state, [9, ...slotsFrom(11, 9), ...slotsFrom(31, 10)]);
    const source = await open({ genesis });
    await importAll(source, [responseOf([...common, ...theirs])]);
    const datadir = scratchFolder();
    const moved = await open({ genesis, datadir, clock });
    await importAll(moved, [responseOf([...common, ...own])]);
    const reorgs: unknown[] = [];
    moved.on("reorg", (reorg) => reorgs.push(reorg));
    await moved.moveToCheckpoint(await checkpointOf(source, 40));
    expect(reorgs).toMatchObject([{ commonAncestor: { slot: 8 }, to: { slot: 40 }, depth: 3 }]);
    await moved.close();

    const db = await open({ datadir, clock });
    const tip = own.at(-1)!;
    expect(await db.getBlock(10)).toBeUndefined();
    expect(await db.getBlock(own[1]!.root)).toMatchObject({ canonical: false, ssz: own[1]!.ssz });
    expect((await db.getState(tip.root))?.slot).toBe(55);
    const branch = await exported(db, { tip: tip.root });
    expect(await (await open({ genesis })).importResponse([branch!])).toMatchObject({
      imported: 11,
    });
    await expect(db.importBlock(empty(tip.state, [56])[0]!.ssz, { wait: false })).rejects.toThrow(
      /checkpoint at slot 40/,
    );
    await db.verify();
  });

  test("does not disturb an import that is under way", async () => {
    const checkpoint = await checkpointAt(50);
    for (const waitFor of [1, 4, 9]) {
      const db = await open({ genesis, clock, tuning: { slabBlocks: 2 } });
      let moving: Promise<unknown> | undefined;
      const { failure } = await db.importResponse(chain.response(), {
        onProgress({ imported }) {
          if (imported >= waitFor) moving ??= db.moveToCheckpoint(checkpoint);
        },
      });
      await moving;
      await db.computeStates();
      expect(failure).toBeUndefined();
      expect(db.status().head).toEqual(chain.tip);
      expect(db.getHistory().states).toEqual(ranges([0, 60]));
      await db.verify();
    }
  });
});

describe("a gap", () => {
  test("that is filled in any order leaves the rows of a node that never stopped", async () => {
    const db = await stoppedAt(20);
    await db.moveToCheckpoint({ state: (await checkpointAt(50)).state });
    await importAll(db, [...chain.response(51), ...chain.response(40, 50)]);
    await importAll(db, chain.response(21, 30));
    await db.computeStates();
    expect(db.getHistory()).toMatchObject({
      blocks: ranges([0, 30], [40, 60]),
      states: ranges([0, 30], [50, 60]),
    });
    expect(await db.getState(45)).toBeUndefined();
    await db.verify();

    await importAll(db, [responseOf(chain.between(31, 39).reverse())]);
    await db.computeStates();
    expect(db.status()).toMatchObject({ anchor: { slot: 0 }, servedFromSlot: 0 });
    const whole = await chain.engine();
    for (const slot of slotsFrom(0, 61))
      expect(await db.getState(slot)).toEqual(await whole.getState(slot));
    const [rows, expected] = [await dumpTables(backendOf(db)), await dumpTables(backendOf(whole))];
    for (const table of ["block_headers", "block_bodies", "block_proofs", "state_roots"])
      expect(rows[table]).toEqual(expected[table]);
    await db.verify();
  });

  test("gets its states after a restart, with progress", async () => {
    const long = smallChain({ slots: 1100 });
    const checkpoint = await checkpointOf(await long.engine(), 1090);
    const datadir = scratchFolder();
    const first = await open({ datadir, genesis: long.genesis, checkpoint });
    await importAll(first, [responseOf(long.between(1, 1089).reverse())]);
    await first.close();
    const reader = await open({ datadir, readOnly: true });
    expect(reader.getHistory().statesDue?.toSlot).toBe(1089);

    const db = await open({ datadir });
    const reports: { done: number; total: number }[] = [];
    await db.computeStates({ onProgress: (report) => reports.push(report) });
    expect(reports.length).toBeGreaterThan(1);
    expect(reports.at(-1)!.done).toBe(reports[0]!.total);
    expect(db.getHistory().states).toEqual(ranges([0, 1090]));
    expect((await db.verify()).rows.state_snapshots).toBe(3);
  });

  test("gets no state from a block whose state root is wrong, and the chain goes on", async () => {
    const wrong = withWrongStateRoot(chain.at(21));
    const forged = State.deserialize((await checkpointAt(50)).state);
    forged.historicalBlockHashes[21] = Block.hashTreeRoot(SignedBlock.deserialize(wrong.ssz).block);
    const db = await stoppedAt(20);
    await db.moveToCheckpoint({ state: State.serialize(forged) });
    await importAll(db, [responseOf([wrong])]);
    await expect(db.computeStates()).rejects.toMatchObject({
      code: "STATE_ROOT_MISMATCH",
      message: expect.stringContaining("from slot 21"),
    });
    expect(await db.getState(21)).toBeUndefined();
    db.checkHealth();
  });

  test("of over a day is filled from a node whose proofs have expired", async () => {
    const { blocks } = new SparseChain(genesis, new Random("gap")).growTo(40_000, [50]);
    const [peer, db] = [await open({ genesis }), await open({ genesis })];
    await importAll(peer, [responseOf(blocks)]);
    await importAll(db, [responseOf(blocks.slice(0, 2))]);
    await db.moveToCheckpoint(await checkpointOf(peer, blocks.at(-1)!.slot));
    await expect(exported(peer, { from: 1 })).rejects.toThrow(/is not stored/);
    await importAll(db, [(await exported(peer, { withExpired: true }))!]);
    await db.computeStates();
    expect(db.getHistory().states).toEqual(peer.getHistory().states);
    for (const { root } of blocks)
      expect(await db.getBlock(root)).toEqual(await peer.getBlock(root));
    await db.verify();
  });

  test("is filled from an archive with side blocks, which are passed over", async () => {
    const forky = smallChain({ slots: 60, validators: 6, forkRate: 0.2 });
    const whole = await forky.engine();
    const checkpoint = await checkpointOf(whole, whole.status().finalized.slot);
    const db = await open({ genesis: forky.genesis, checkpoint });
    const { expired } = await importAll(db, [responseOf(forky.blocks)]);
    expect(expired).toBeGreaterThan(0);
    expect(await db.getCanonicalBlocks(0, 60)).toEqual(await whole.getCanonicalBlocks(0, 60));
  });
});
