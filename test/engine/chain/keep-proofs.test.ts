import { expect, test } from "vitest";
import type { Database, OpenOptions } from "../../../src/index.js";
import { tables } from "../../../src/main/engine/store/schema.js";
import { WriteBatch } from "../../../src/main/engine/store/tables.js";
import { smallChain } from "../../support/chains.js";
import { backendOf, importAll, open, responseOf } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { sampled } from "../../support/sampled.js";
import { branches, slotsFrom } from "./support.js";

const { genesis } = smallChain({ slots: 1 });
const { start, voting } = branches(genesis);
/** Three bursts. The later ones start a square past the finalized slot, so they finalize too. */
const first = voting(start, slotsFrom(1, 5));
const second = voting(first.at(-1)!.state, slotsFrom(4 + 100 ** 2, 130));
const third = voting(
  second.at(-1)!.state,
  slotsFrom(second.at(-1)!.state.finalized.slot + 150 ** 2, 200),
);
const blocks = [...first, ...second, ...third];
const headSlot = blocks.at(-1)!.slot;
const probes = [first[0]!, second[0]!, third[0]!];

/** For each burst, whether its first proof is held. */
async function held(db: Database) {
  await db.verify();
  const stored = await Promise.all(probes.map(({ root }) => db.getBlock(root)));
  return stored.map((block) => block?.proof !== undefined);
}

const shortened = (db: Database, keepProofs: number) => db.prune({ keepProofs }).then(() => db);

/** Each call closes the database, and opens it with other options. */
function reopener(common: Partial<OpenOptions> = {}) {
  const datadir = scratchFolder();
  let db: Database | undefined;
  return async (options: Partial<OpenOptions> = {}) => {
    await db?.close();
    db = await open({ datadir, genesis, ...common, ...options });
    return db;
  };
}

sampled([
  [undefined, 21_600, [false, false, true]],
  [30_000, 30_000, [false, true, true]],
  ["all", "all", [true, true, true]],
] as const)("keepProofs %s holds for later opens without it", async (keepProofs, shown, kept) => {
  const reopen = reopener();
  await importAll(await reopen({ keepProofs }), [responseOf(first)]);
  await importAll(await reopen(), [responseOf(blocks)]);
  const db = await reopen();
  await db.prune();
  const servedFromSlot = shown === "all" ? 0 : headSlot - shown;
  expect(db.status()).toMatchObject({ keepProofs: shown, servedFromSlot });
  expect(await held(db)).toEqual(kept);
});

test("a shorter choice is refused by an open, and only prune deletes", async () => {
  const reopen = reopener();
  await importAll(await reopen({ keepProofs: "all" }), [responseOf(blocks)]);
  const reader = await reopen({ keepProofs: 21_600, readOnly: true });
  expect(reader.status().keepProofs).toBe("all");
  await expect(reopen({ keepProofs: 30_000 })).rejects.toThrow(
    "prune --datadir DIR --keep-proofs 30000",
  );
  expect(await held(await reopen())).toEqual([true, true, true]);
  expect(await held(await shortened(await reopen(), 30_000))).toEqual([false, true, true]);
  await expect(reopen({ keepProofs: 29_999 })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(await held(await shortened(await reopen(), 21_600))).toEqual([false, false, true]);
  const db = await reopen({ keepProofs: "all" });
  expect(db.status().servedFromSlot).toBe(headSlot - 21_600);
});

test("backfill reaches as far as proofs are kept, and fetches again what was pruned", {
  tags: "long",
}, async () => {
  const source = await open({ genesis });
  await importAll(source, [responseOf(blocks)]);
  const checkpoint = { state: (await source.getState("head"))!.ssz };
  const reopen = reopener({ checkpoint });
  const backfill = async (keepProofs: OpenOptions["keepProofs"]) => {
    const db = await reopen({ keepProofs });
    await importAll(db, [responseOf(blocks.toReversed())]);
    await db.prune();
    return held(db);
  };
  expect(await backfill(undefined)).toEqual([false, false, true]);
  expect(await backfill(30_000)).toEqual([false, true, true]);
  expect(await held(await shortened(await reopen(), 21_600))).toEqual([false, false, true]);
  await reopen({ keepProofs: "all" });
  expect(await backfill(undefined)).toEqual([true, true, true]);
  expect((await reopen()).status().servedFromSlot).toBe(0);
});

test("an archive that has lost its choice is refused, not pruned", async () => {
  const reopen = reopener();
  const db = await reopen({ keepProofs: "all" });
  await importAll(db, [responseOf(blocks)]);
  const batch = new WriteBatch();
  batch.delete(tables.metadata, "keep_proofs");
  await backendOf(db).write(batch.operations);
  await expect(reopen()).rejects.toThrow(/metadata\[keep_proofs\]/);
});

test.each([0, 21_599, 30_000.5, Number.POSITIVE_INFINITY, "forever"])(
  "keepProofs %s is refused",
  async (keepProofs) => {
    await expect(open({ genesis, keepProofs: keepProofs as number })).rejects.toMatchObject({
      code: "INVALID_ARGUMENT",
    });
  },
);
