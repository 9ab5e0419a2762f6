import { expect, test } from "vitest";
import type { WatermarkExport } from "../../../src/main/node/signing/watermark-file.js";
import { clockAt, smallChain } from "../../support/chains.js";
import { open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";
import { GatedBackend, isPending } from "../../support/gated-backend.js";

const { genesis } = smallChain({ slots: 1 });
const signed = { code: "SLOT_ALREADY_SIGNED" };

test("each key signs each slot once and in order, across restarts", async () => {
  const options = { datadir: scratchFolder(), genesis };
  const first = await open(options);
  await first.signing.reserve(1, "attestation", 0);
  await first.signing.reserve(1, "attestation", 9);
  await first.close();
  await expect(first.signing.reserve(1, "proposal", 1)).rejects.toMatchObject({ code: "CLOSED" });
  const { signing } = await open(options);
  await expect(signing.reserve(1, "attestation", 9)).rejects.toMatchObject(signed);
  await expect(signing.reserve(1, "attestation", 8)).rejects.toMatchObject(signed);
  await signing.reserve(1, "proposal", 9);
  await signing.reserve(2, "attestation", 9);
});

test("of racing calls one wins each slot, and the highest stays on disk", async () => {
  const options = { datadir: scratchFolder(), genesis };
  const first = await open(options);
  const slots = [3, 3, 5, 4, 5, 7, 7, 1];
  const results = await Promise.allSettled(
    slots.map((slot) => first.signing.reserve(0, "proposal", slot)),
  );
  expect(slots.filter((_, at) => results[at]?.status === "fulfilled")).toEqual([3, 5, 7]);
  await first.close();
  expect((await open(options)).signing.export().watermarks).toMatchObject([
    { validator: 0, role: "proposal", slot: 7 },
  ]);
});

test("a reservation resolves only after its fsync, and a failed one is spent", async () => {
  const backend = new GatedBackend();
  const { signing } = await open({ genesis }, { backend });
  const gate = backend.holdSyncs();
  const reserving = signing.reserve(0, "attestation", 1);
  await gate.reached;
  expect(await isPending(reserving)).toBe(true);
  gate.release();
  await reserving;
  backend.failsWrites = true;
  await expect(signing.reserve(0, "attestation", 2)).rejects.toThrow("no space");
  backend.failsWrites = false;
  await expect(signing.reserve(0, "attestation", 2)).rejects.toMatchObject(signed);
});

test("an import takes the maximum, and a malformed one changes nothing", async () => {
  const old = (await open({ genesis, allowVolatileSigning: true })).signing;
  await old.reserve(0, "proposal", 5);
  await old.reserve(1, "proposal", 50);
  const options = { datadir: scratchFolder(), genesis, clock: clockAt(genesis, 50) };
  const first = await open(options);
  await first.signing.reserve(0, "proposal", 20);
  expect(await first.signing.import(JSON.parse(JSON.stringify(old.export())))).toBe(1);
  const watermarks = [99, -1].map((slot) => ({ validator: 2, role: "proposal", slot }));
  await expect(
    first.signing.import({ ...old.export(), watermarks } as WatermarkExport),
  ).rejects.toMatchObject({ code: "INVALID_WATERMARKS" });
  await first.close();
  const { signing } = await open(options);
  expect(signing.export().watermarks.map(({ slot }) => slot)).toEqual([20, 50]);
  expect(signing.export().watermarks[1]).toMatchObject({
    validator: 1,
    role: "proposal",
    slot: 50,
  });
});

test("bad arguments, memory and a read-only database are refused", async () => {
  const datadir = scratchFolder();
  const { signing } = await open({ datadir, genesis });
  const volatile = (await open({ genesis })).signing;
  for (const reserve of [
    () => signing.reserve(4, "proposal", 1),
    () => signing.reserve(0, "proposal", 1.5),
    () => signing.reserve(0, "vote" as "proposal", 1),
    () => volatile.reserve(0, "proposal", 1),
  ]) {
    await expect(reserve()).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  }
  const reader = (await open({ datadir, readOnly: true })).signing;
  await expect(reader.reserve(0, "proposal", 1)).rejects.toMatchObject({ code: "READ_ONLY" });
});
