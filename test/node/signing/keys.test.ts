import { expect, test } from "vitest";
import type { ValidatorKeys, WatermarkExport } from "../../../src/index.js";
import { tables } from "../../../src/main/engine/store/schema.js";
import { WriteBatch } from "../../../src/main/engine/store/tables.js";
import { toHex } from "../../../src/shared/bytes.js";
import { clockAt, smallChain } from "../../support/chains.js";
import { backendOf, open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { GatedBackend } from "../../support/gated-backend.js";

const { genesis } = smallChain({ slots: 1 });
const clock = clockAt(genesis, 10);
const signed = { code: "SLOT_ALREADY_SIGNED" };
const refused = { code: "INVALID_WATERMARKS" };
const LAST_SLOT = 10 + 2 ** 20;

const key = (id: number) => Buffer.from(id.toString(16).padStart(104, "a"), "hex");
const hex = (id: number) => toHex(key(id));

/** Each pair is a validator's attestation key and proposal key. */
function registry(...pairs: [number, number][]) {
  const validators = pairs.map(
    ([a, p]): ValidatorKeys => ({ attestationPublicKey: key(a), proposalPublicKey: key(p) }),
  );
  return { genesis: { ...genesis, validators }, datadir: scratchFolder(), clock };
}

const fileOf = (watermarks: WatermarkExport["watermarks"]): WatermarkExport => ({
  format: "verity-db-watermarks",
  version: 1,
  watermarks,
});

test("a key has one watermark in all its places, in a race and across restarts", async () => {
  const options = registry([1, 1], [2, 1]);
  const first = await open(options);
  const claims = (signing: typeof first.signing) =>
    Promise.allSettled([
      signing.reserve(1, "proposal", 10),
      signing.reserve(0, "proposal", 10),
      signing.reserve(0, "attestation", 10),
      signing.reserve(1, "attestation", 10),
    ]);
  const [granted, denied] = [{ status: "fulfilled" }, { reason: signed }];
  expect(await claims(first.signing)).toMatchObject([granted, denied, denied, granted]);
  await first.close();
  expect(await claims((await open(options)).signing)).toMatchObject(Array(4).fill(denied));
});

test("watermarks follow keys through a chain that lacks them, its restart and its backup", async () => {
  const first = await open(registry([1, 2], [3, 4]));
  await first.signing.reserve(0, "attestation", 7);
  await first.signing.reserve(1, "proposal", 9);

  const between = await open(registry([4, 5]));
  expect(await between.signing.import(first.signing.export())).toBe(2);
  await between.verify();
  const datadir = scratchFolder();
  await between.backup(datadir);
  const carried = (await open({ datadir })).signing.export();
  expect(carried).toEqual({
    ...fileOf([{ validator: 0, role: "attestation", slot: 9, publicKey: hex(4) }]),
    otherKeys: [{ slot: 7, publicKey: hex(1) }],
  });

  const { signing } = await open(registry([6, 7], [8, 1]));
  await signing.import(JSON.parse(JSON.stringify(carried)));
  await expect(signing.reserve(1, "proposal", 7)).rejects.toMatchObject(signed);
  await signing.reserve(0, "attestation", 7);
});

test("a file without keys goes by index, and only within the registry", async () => {
  const { signing } = await open(registry([1, 2], [3, 1]));
  const inside = { validator: 0, role: "attestation", slot: 9 } as const;
  await expect(signing.import(fileOf([inside, { ...inside, validator: 2 }]))).rejects.toMatchObject(
    refused,
  );
  expect(signing.export()).toEqual(fileOf([]));
  expect(await signing.import(fileOf([inside, { ...inside, slot: 3 }]))).toBe(1);
  await expect(signing.reserve(1, "proposal", 9)).rejects.toMatchObject(signed);
});

test("stored rows of one key merge, and one outside the registry is passed on", async () => {
  const options = registry([1, 1]);
  const first = await open(options);
  const batch = new WriteBatch();
  batch.put(tables.watermarks, { validator: 0, role: "attestation" }, 3);
  batch.put(tables.watermarks, { validator: 0, role: "proposal" }, 8);
  batch.put(tables.watermarks, { validator: 50, role: "proposal" }, 4);
  await backendOf(first).write(batch.operations);
  await first.close();
  const { signing } = await open(options);
  await expect(signing.reserve(0, "attestation", 8)).rejects.toMatchObject(signed);
  expect(signing.export().watermarks.at(-1)).toEqual({ validator: 50, role: "proposal", slot: 4 });
  expect(await signing.import(signing.export())).toBe(0);
});

test("a key is read in any spelling, and a malformed one is not taken for none", async () => {
  const { signing } = await open(registry([1, 2]));
  const withKey = (text: string, slot: number) =>
    signing.import(fileOf([{ validator: 0, role: "attestation", slot, publicKey: text as "0x" }]));
  await withKey(hex(2).toUpperCase(), 1);
  await withKey(hex(2).slice(2), 2);
  await expect(withKey(hex(2).slice(0, -1), 3)).rejects.toMatchObject(refused);
  expect(signing.export()).toEqual(
    fileOf([{ validator: 0, role: "proposal", slot: 2, publicKey: hex(2) }]),
  );
});

test("a slot past the horizon is refused and spends nothing, reserved or imported", async () => {
  const { signing } = await open(registry([1, 2]));
  const slot = LAST_SLOT + 1;
  await expect(signing.reserve(0, "proposal", slot)).rejects.toMatchObject({
    code: "INVALID_ARGUMENT",
  });
  for (const file of [
    fileOf([{ validator: 0, role: "proposal", slot }]),
    { ...fileOf([]), otherKeys: [{ publicKey: hex(2), slot }] },
  ])
    await expect(signing.import(file)).rejects.toMatchObject(refused);
  await signing.reserve(0, "proposal", 10);
  await signing.reserve(0, "proposal", LAST_SLOT);
});

test("only a watermark past the current slot is ahead of the clock", async () => {
  const { signing } = await open(registry([1, 2]));
  await signing.reserve(0, "attestation", 10);
  await signing.reserve(0, "proposal", 11);
  expect(signing.export().watermarks.map(({ slot }) => slot)).toEqual([10, 11]);
  expect(signing.aheadOfClock()).toEqual([{ validator: 0, role: "proposal", slot: 11 }]);
});

test("keys outside the registry are bounded", async () => {
  const { signing } = await open(registry([1, 2]));
  const others = (from: number, length: number, slot: number) => ({
    ...fileOf([]),
    otherKeys: Array.from({ length }, (_, at) => ({ publicKey: hex(from + at), slot })),
  });
  expect(await signing.import(others(0x1000, 8192, 1))).toBe(8192);
  await expect(signing.import(others(3, 1, 1))).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
  expect(await signing.import(others(0x1000, 1, 2))).toBe(1);
});

test("an import that is repeated after a failed write reaches the disk", async () => {
  const backend = new GatedBackend();
  const { signing } = await open({ genesis }, { backend });
  const file = fileOf([{ validator: 0, role: "proposal", slot: 5 }]);
  backend.failsWrites = true;
  await expect(signing.import(file)).rejects.toThrow("no space");
  backend.failsWrites = false;
  await signing.import(file);
  expect((await open({ genesis }, { backend })).signing.export()).toMatchObject(file);
});
