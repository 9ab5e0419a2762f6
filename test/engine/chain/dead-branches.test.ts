import { expect, test } from "vitest";
import type { Database } from "../../../src/index.js";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { FAMILIES, tables } from "../../../src/main/engine/store/schema.js";
import { TableReader, WriteBatch } from "../../../src/main/engine/store/tables.js";
import type { BuiltBlock } from "../../../src/main/testing/generate/block-builder.js";
import { asBuffer, fromHex, refOf } from "../../../src/shared/bytes.js";
import { smallChain } from "../../support/chains.js";
import { backendOf, importAll, open, responseOf } from "../../support/engine.js";
import { branches, slotsFrom } from "./support.js";

const { genesis } = smallChain({ slots: 1 });
const { start, empty, voting } = branches(genesis);
const trunk = voting(start, slotsFrom(1, 6));
const stale = trunk[0]!.state;

async function withTrunk(backend = new MemoryBackend(FAMILIES)) {
  const db = await open({ genesis }, { backend });
  await importAll(db, [responseOf(trunk)]);
  expect(db.status().finalized.slot).toBe(4);
  return db;
}

const snapshotBytes = async (db: Database, { root }: BuiltBlock) =>
  (await new TableReader(backendOf(db)).require(tables.snapshots, root)).length;

async function expectStates(db: Database, blocks: readonly BuiltBlock[]) {
  for (const { root, stateRoot } of blocks) expect((await db.getState(root))?.root).toBe(stateRoot);
  await db.verify();
}

async function change(db: Database, edit: (batch: WriteBatch) => void) {
  const batch = new WriteBatch();
  edit(batch);
  await backendOf(db).write(batch.operations);
  await db.flush();
}

test("blocks below finality keep no snapshot: siblings, chains of them, or their children", async () => {
  const siblings = slotsFrom(20_000, 3).flatMap((slot) => empty(stale, [slot]));
  const chain = empty(stale, slotsFrom(5000, 6, 1024));
  const children = slotsFrom(30_000, 3).flatMap((slot) => empty(chain.at(-1)!.state, [slot]));
  const blocks = [...siblings, ...chain, ...children];
  const db = await withTrunk();
  for (const { ssz } of siblings) await db.importBlock(ssz);
  await importAll(db, [responseOf([...chain, ...children])]);
  for (const block of blocks) expect(await snapshotBytes(db, block)).toBe(32);
  await expectStates(db, blocks);
});

test("a branch is dead as soon as blocks earlier in the same response make it so", async () => {
  const db = await open({ genesis });
  const [block] = empty(stale, [20_000]);
  await importAll(db, [responseOf([...trunk, block!])]);
  expect(await snapshotBytes(db, block!)).toBe(32);
});

test("a branch from the finalized block keeps its snapshots", async () => {
  const db = await withTrunk();
  const [block] = empty(trunk[3]!.state, [2000]);
  await db.importBlock(block!.ssz);
  expect(await snapshotBytes(db, block!)).toBeGreaterThan(2000 * 32);
});

test("siblings at a snapshot slot store few whole, and leave the head's chain its own", async () => {
  const db = await withTrunk();
  const siblings = slotsFrom(2048, 12).flatMap((slot) => empty(trunk[3]!.state, [slot]));
  await importAll(db, [responseOf(siblings)]);
  const sizes = await Promise.all(siblings.map((block) => snapshotBytes(db, block)));
  expect(sizes.filter((size) => size > 32)).toHaveLength(4);
  const [onHead] = empty(trunk.at(-1)!.state, [2100]);
  await db.importBlock(onHead!.ssz);
  expect(await snapshotBytes(db, onHead!)).toBeGreaterThan(2100 * 32);
  await expectStates(db, [...siblings, onHead!]);
});

test("a dead branch that wins reopens as the head, and keeps snapshots from then on", async () => {
  const backend = new MemoryBackend(FAMILIES);
  const first = await withTrunk(backend);
  // 2,025 is a square, so its slot can be justified.
  const dead = empty(stale, [1100, 2025]);
  const winning = voting(dead[1]!.state, [2026]);
  await importAll(first, [responseOf([...dead, ...winning])]);
  await first.close();

  const db = await open({ genesis }, { backend });
  expect(db.status().head).toEqual(refOf(winning[0]!));
  const [next] = empty(winning[0]!.state, [2048]);
  await db.importBlock(next!.ssz);
  expect(await snapshotBytes(db, dead[0]!)).toBe(32);
  expect(await snapshotBytes(db, next!)).toBeGreaterThan(2048 * 32);
  await expectStates(db, [...dead, ...winning, next!]);
});

test("a dead branch may hold whole snapshots, as format 1 does", async () => {
  const db = await withTrunk();
  const blocks = empty(stale, [1100, 1101]);
  await importAll(db, [responseOf(blocks)]);
  const { ssz, blockRoot } = (await db.getState(blocks[0]!.root))!;
  await change(db, (batch) => batch.put(tables.snapshots, blockRoot, asBuffer(ssz)));
  await expectStates(db, blocks);
});

test.each([
  ["lost", undefined],
  ["wrong", fromHex(trunk[1]!.root)],
])("a stand-in for a snapshot that is %s is corruption", async (_, row) => {
  const db = await withTrunk();
  const { ssz, root } = empty(stale, [1100])[0]!;
  await db.importBlock(ssz);
  await change(db, (batch) =>
    row ? batch.put(tables.snapshots, root, row) : batch.delete(tables.snapshots, root),
  );
  const damage = { code: "DATABASE_CORRUPT", table: "state_snapshots", key: root };
  await expect(db.getState(root)).rejects.toMatchObject(damage);
  await expect(db.verify()).rejects.toMatchObject(damage);
});
