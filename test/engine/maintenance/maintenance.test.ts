import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Operation } from "../../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { FAMILIES } from "../../../src/main/engine/store/schema.js";
import { writeOutputFile } from "../../../src/shared/files/write-output-file.js";
import { generateChain } from "../../../src/testing.js";
import { backendOf, dumpTables, importAll, open, responseOf } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { sampled } from "../../support/sampled.js";

const chain = generateChain({
  slots: 30,
  validators: 4,
  proofBytes: 40,
  forkRate: 0.2,
  missedSlotRate: 0.1,
});
const { genesis } = chain;
const blocks = [...chain.blocks()];

async function filled(options = {}) {
  const db = await open({ genesis, ...options });
  await importAll(db, chain.response());
  return db;
}

const BLOCK_TABLES = FAMILIES.map(({ name }) => name).filter(
  (name) => !/votes|watermarks|metadata/.test(name),
);

sampled(BLOCK_TABLES)("a lost, changed or stray row of %s is found", async (family) => {
  const source = backendOf(await filled());
  const rows: (Operation & { type: "put" })[] = [];
  for (const { name } of FAMILIES)
    for await (const page of source.scan(name))
      rows.push(...page.map((row) => ({ type: "put" as const, family: name, ...row })));
  const flipped = (bytes: Uint8Array, at: number) =>
    Buffer.from(bytes.map((byte, i) => (i === at ? byte ^ 1 : byte)));
  for (const row of rows.filter((each) => each.family === family)) {
    const damages: Operation[] = [
      { type: "delete", family, key: row.key },
      // No root covers the inside of a proof, only its offset.
      { ...row, value: flipped(row.value, family === "block_proofs" ? 0 : row.value.length >> 1) },
      { ...row, key: flipped(row.key, row.key.length - 2) },
    ];
    for (const damage of damages) {
      const backend = new MemoryBackend(FAMILIES);
      await backend.write([...rows, damage]);
      await expect(open({ genesis }, { backend }).then((db) => db.verify())).rejects.toMatchObject({
        code: "DATABASE_CORRUPT",
        message: expect.stringMatching(/^\w+[[:]/),
      });
    }
  }
});

test("verify passes snapshots on several branches, and a backfilled checkpoint", async () => {
  const long = generateChain({
    slots: 2100,
    validators: 4,
    proofBytes: 8,
    forkRate: 0.4,
    missedSlotRate: 0.7,
  });
  const db = await open({ genesis: long.genesis });
  const { imported } = await importAll(db, long.response());
  expect(await db.verify()).toMatchObject({ blocks: imported + 1, proofsVerified: false });

  const state = (await db.getState("finalized"))!.ssz;
  const synced = await open({ genesis: long.genesis, checkpoint: { state } });
  expect((await synced.verify()).blocks).toBe(1);
  const canonical = await db.getCanonicalBlocks(1, 2100);
  const roots = new Set(canonical.map(({ root }) => root));
  await importAll(synced, [responseOf([...long.blocks()].filter(({ root }) => roots.has(root)))]);
  expect((await synced.verify()).blocks).toBe(canonical.length + 1);
});

test("verify names the proof that a verifier refuses", async () => {
  const folder = scratchFolder();
  const datadir = join(folder, "data");
  await (await filled({ datadir })).close();
  const verifier = join(folder, "verifier.mjs");
  writeFileSync(verifier, "export const verify = ({ claims }) => claims.at(-1).slot !== 30n;");
  const db = await open({ datadir, verifier, readOnly: true, workers: 1 });
  await expect(db.verify()).rejects.toThrow(/block_proofs\[slot 30 .*does not verify/);
});

test("a backup taken while importing is one commit, with the newest watermarks", async () => {
  const db = await open({ genesis, datadir: join(scratchFolder(), "data") });
  await importAll(db, [responseOf(blocks.slice(0, 10))]);
  const before = db.status().head;
  const datadir = join(scratchFolder(), "copy");
  let meanwhile: Promise<unknown> | undefined;
  const onProgress = () => {
    meanwhile ??= Promise.all([
      db.signing.reserve(1, "proposal", 9),
      importAll(db, chain.response()),
    ]);
  };
  expect(await db.backup(datadir, { onProgress })).toEqual({
    head: before,
    modules: [],
    watermarks: 1,
  });
  await meanwhile;
  const copy = await open({ datadir });
  expect((await copy.verify()).blocks).toBe(11);
  await expect(copy.signing.reserve(1, "proposal", 9)).rejects.toMatchObject({
    code: "SLOT_ALREADY_SIGNED",
  });
});

test("a read-only open backs up what its writer has written since", async () => {
  const source = join(scratchFolder(), "data");
  const writer = await open({ genesis, datadir: source });
  const reader = await open({ datadir: source, readOnly: true });
  await importAll(writer, chain.response());
  const datadir = join(scratchFolder(), "copy");
  await reader.backup(datadir);
  const copy = await open({ datadir, readOnly: true });
  expect(await dumpTables(backendOf(copy))).toEqual(await dumpTables(backendOf(writer)));
  await expect(reader.backup(datadir)).rejects.toMatchObject({ code: "DATABASE_EXISTS" });
});

test("a stopped backup or export leaves nothing", async () => {
  const db = await filled();
  const folder = scratchFolder();
  const stopping = () => {
    const stop = new AbortController();
    return { signal: stop.signal, onProgress: () => stop.abort() };
  };
  await expect(db.backup(join(folder, "a/copy"), stopping())).rejects.toMatchObject({
    code: "ABORTED",
  });
  const exported = db.exportBlocks(
    (chunks) => writeOutputFile(join(folder, "out"), chunks),
    stopping(),
  );
  await expect(exported).rejects.toMatchObject({ code: "ABORTED" });
  expect(readdirSync(folder)).toEqual([]);

  const closed = db.backup(join(folder, "copy"), { onProgress: () => void db.close() });
  await expect(closed).rejects.toMatchObject({ code: "CLOSED" });
  expect(existsSync(join(folder, "copy"))).toBe(false);
});

test("an export in shared pieces has the same bytes and progress as one in chunks", async () => {
  const long = generateChain({ slots: 130, validators: 4, proofBytes: 5000 });
  const db = await open({ genesis: long.genesis, datadir: scratchFolder() });
  await importAll(db, long.response());
  for (const shared of [false, true]) {
    const pieces: Buffer[] = [];
    let done = 0;
    const write = async (response: AsyncIterable<Uint8Array>) => {
      for await (const piece of response) pieces.push(Buffer.from(piece));
    };
    await db.exportBlocks(write, { shared, onProgress: (progress) => (done = progress.done) });
    expect(Buffer.concat(pieces).equals(Buffer.concat([...long.response()]))).toBe(true);
    expect([pieces.length < 130, done]).toEqual([shared, 130]);
  }
});

test("verify on a reader finds damage to the tables that its open has read", async () => {
  const datadir = scratchFolder();
  const small = generateChain({ slots: 50, validators: 4, proofBytes: 10 });
  const writer = await open({ genesis: small.genesis, datadir });
  await importAll(writer, small.response());
  await expect(writer.verify({ skipOpenChecks: true })).rejects.toThrow("read-only");
  await writer.close();
  const reader = await open({ datadir, readOnly: true, tuning: { blockCache: false } });
  const files = readdirSync(join(datadir, "chain")).map((name) => join(datadir, "chain", name));
  for (const file of files.filter(
    (it) => it.endsWith(".sst") && readFileSync(it).includes("canonical_blocks"),
  ))
    writeFileSync(file, readFileSync(file).fill(7, 0, 16), { flag: "r+" });
  await expect(reader.verify()).rejects.toMatchObject({ code: "DATABASE_CORRUPT" });
});
