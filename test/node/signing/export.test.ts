import { readFileSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportWatermarks } from "../../../src/index.js";
import { tables } from "../../../src/main/engine/store/schema.js";
import { WriteBatch } from "../../../src/main/engine/store/tables.js";
import { toHex } from "../../../src/shared/bytes.js";
import { smallChain } from "../../support/chains.js";
import { cliJson } from "../../support/cli.js";
import { backendOf, open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { sampled } from "../../support/sampled.js";

const { genesis } = smallChain({ slots: 1 });
const keyless = { validator: 3, role: "proposal", slot: 9 };
const mark = { ...keyless, publicKey: toHex(genesis.validators[3]!.proposalPublicKey) };
const otherKey = `0x${"ab".repeat(52)}`;

const textOf = (watermarks: object[], more = {}) =>
  JSON.stringify({ format: "verity-db-watermarks", version: 1, watermarks, ...more });

async function signedDatadir() {
  const datadir = scratchFolder();
  const db = await open({ datadir, genesis });
  await db.signing.reserve(3, "proposal", 9);
  const file = join(scratchFolder(), "marks.json");
  const run = () => cliJson("watermarks", "export", file, "--datadir", datadir);
  return { db, datadir, file, run };
}

test("a damaged datadir exports its keys, from a genesis if its registry is lost", async () => {
  const { db, datadir } = await signedDatadir();
  async function damage(change: (batch: WriteBatch) => void) {
    const batch = new WriteBatch();
    change(batch);
    await backendOf(db).write(batch.operations);
  }
  await damage((batch) => batch.delete(tables.metadata, "head"));
  expect((await exportWatermarks(datadir)).watermarks).toEqual([mark]);

  const { root } = db.status().head;
  const [state] = await backendOf(db).get(tables.snapshots.name, [
    tables.snapshots.key.encode(root),
  ]);
  const altered = Buffer.from(state!);
  altered[altered.indexOf(genesis.validators[3]!.proposalPublicKey)]! ^= 1;
  for (const snapshot of [altered, altered.subarray(0, 9)]) {
    await damage((batch) => batch.put(tables.snapshots, root, snapshot));
    expect((await exportWatermarks(datadir)).watermarks).toEqual([keyless]);
  }
  expect((await exportWatermarks(datadir, genesis)).watermarks).toEqual([mark]);
  await expect(exportWatermarks(datadir, { ...genesis, genesisTime: 1 })).rejects.toMatchObject({
    code: "IDENTITY_MISMATCH",
  });
});

sampled([
  ["an older export", textOf([{ ...mark, slot: 8 }])],
  ["one without keys", textOf([keyless])],
  ["one with the key at another index", textOf([{ ...mark, validator: 0 }])],
])("an export replaces %s", async (_, content) => {
  const { file, run } = await signedDatadir();
  writeFileSync(file, content);
  expect((await run()).status).toBe(0);
  expect(JSON.parse(readFileSync(file, "utf8")).watermarks).toEqual([mark]);
});

sampled([
  ["other text", "secret: keep me\n"],
  ["an empty file", ""],
  ["a file that is cut short", textOf([mark]).slice(0, -3)],
  ["a file over the limit", textOf([]).padEnd(5 * 2 ** 20)],
  ["a later version", textOf([], { version: 2 })],
  ["an annotated export", textOf([{ ...mark, note: "secret" }])],
  ["a later watermark", textOf([{ ...mark, slot: 10 }])],
  ["another key at the same index", textOf([{ ...mark, publicKey: otherKey }])],
  ["a key outside the registry", textOf([], { otherKeys: [{ publicKey: otherKey, slot: 0 }] })],
])("an export leaves alone %s", async (_, content) => {
  const { file, run } = await signedDatadir();
  writeFileSync(file, content);
  const { json } = await run();
  expect(json.error.code).toBe("OUTPUT_FAILED");
  expect(json.error.message).not.toContain("secret");
  expect(readFileSync(file, "utf8")).toBe(content);
});

test("an export leaves alone a link whose target is away", async () => {
  const { file, run } = await signedDatadir();
  symlinkSync("unmounted/marks.json", file);
  expect((await run()).json.error.code).toBe("OUTPUT_FAILED");
  expect(readlinkSync(file)).toBe("unmounted/marks.json");
});
