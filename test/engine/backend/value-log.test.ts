import { randomBytes } from "node:crypto";
import { readdirSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import {
  type Backend,
  getShared,
  type Operation,
} from "../../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { SEGMENT_FAMILY } from "../../../src/main/engine/backend/value-log/encoding.js";
import { layOutInPages } from "../../../src/main/engine/backend/value-log/page-layout.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { allocateAligned, PAGE_BYTES } from "../../../src/shared/threads/shared-memory.js";
import { crc32c, joinCrcs } from "../../../src/shared/wire/crc.js";
import { scratchFolder } from "../../support/files.js";
import { isPending } from "../../support/gated-backend.js";
import { FAMILIES, openValueLog, put } from "./support.js";

const large = (key: number, value: Uint8Array = randomBytes(5000)) =>
  ({ type: "put", family: "b", key: Buffer.of(key), value }) as const;
const dropBelow = (key: number): Operation => ({
  type: "deleteRange",
  family: "b",
  from: Buffer.of(0),
  to: Buffer.of(key),
});
const valueAt = async (log: Pick<Backend, "get">, key: number) =>
  (await log.get("b", [Buffer.of(key)]))[0];

/** With the default of one byte, each batch has a segment to itself. */
async function start(segmentBytes = 1) {
  const folder = join(scratchFolder(), "proofs");
  const inner = new MemoryBackend([...FAMILIES, SEGMENT_FAMILY]);
  const reopen = () => openValueLog(inner, folder, segmentBytes);
  const segments = () => readdirSync(folder).map((name) => Number.parseInt(name, 10));
  return { ...(await reopen()), inner, reopen, segments };
}

test("CRCs join, and come apart, as their bytes do", () => {
  const bytes = fc.uint8Array({ maxLength: 3000, size: "max" });
  const property = fc.property(bytes, bytes, (a, b) => {
    const whole = crc32c(Buffer.concat([a, b]));
    expect(joinCrcs(crc32c(a), crc32c(b), b.length)).toBe(whole);
    expect(joinCrcs(crc32c(a), whole, b.length)).toBe(crc32c(b));
  });
  fc.assert(property, { seed: 1 });
});

test("values in any memory and any order are laid out in whole pages", () => {
  const aligned = allocateAligned(64 * PAGE_BYTES).fill(randomBytes(64 * PAGE_BYTES));
  const value = fc.tuple(fc.boolean(), fc.nat(50 * PAGE_BYTES), fc.integer({ min: 1, max: 9000 }));
  const property = fc.property(fc.array(value), (places) => {
    const values = places.map(([isAligned, at, length]) => {
      const bytes = aligned.subarray(at, at + length);
      return isAligned ? bytes : Buffer.from(bytes);
    });
    const { buffers, offsets, sizeBytes } = layOutInPages(values);
    const file = Buffer.concat(buffers);
    expect([file.length, sizeBytes % PAGE_BYTES]).toEqual([sizeBytes, 0]);
    for (const [at, bytes] of values.entries())
      expect(file.subarray(offsets[at]).subarray(0, bytes.length).equals(bytes)).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

test("neighbours in aligned memory are written from where they lie, and read back in pieces", async () => {
  const { log, files } = await start();
  const slab = allocateAligned(2 ** 22).fill(randomBytes(2 ** 22));
  const values = Array.from({ length: 600 }, (_, at) =>
    slab.subarray(77 + 5100 * at).subarray(0, 5000),
  );
  expect(layOutInPages(values).buffers.map(({ buffer }) => buffer === slab.buffer)).toEqual([true]);
  const keys = values.map((_, at) => Buffer.of(at >> 8, at));
  await log.write(values.map((value, at) => ({ ...large(0, value), key: keys[at]! })));
  expect(statSync(files.pathOf(1)).size).toBeLessThan(600 * 5100 + 2 * PAGE_BYTES);

  for (const bypassesCache of [false, true]) {
    const read = (crcOf: (value: Buffer) => number) =>
      getShared(log, "b", keys, {
        bypassesCache,
        allocate: allocateAligned,
        checksums: async (found) => found.map((value) => crcOf(value!)),
      });
    const found = await read(crc32c);
    expect(Buffer.concat(found as Buffer[]).equals(Buffer.concat(values))).toBe(true);
    await expect(read(() => 0)).rejects.toThrow("fail their checksum");
  }
});

test("a value of format 1 is read where it lies, however large", async () => {
  const { log, inner } = await start();
  const value = Buffer.concat([Buffer.of(4, 0, 0, 0), randomBytes(9000)]);
  await inner.write([large(1, value)]);
  expect(await valueAt(log, 1)).toEqual(value);
});

test("a pointer to the wrong place, and a segment cut short, are corruption with their key", async () => {
  const { log, inner, files } = await start();
  await log.write([large(1), large(2), large(3)]);
  const [first, second] = await inner.get("b", [Buffer.of(1), Buffer.of(2)]);
  await inner.write([large(1, Buffer.concat([second!.subarray(0, 13), first!.subarray(13)]))]);
  truncateSync(files.pathOf(1), 4 * PAGE_BYTES + 9);
  for (const key of [1, 3])
    await expect(valueAt(log, key)).rejects.toMatchObject({
      code: "DATABASE_CORRUPT",
      table: "b",
      key: `0x0${key}`,
    });
  expect(await valueAt(log, 2)).toHaveLength(5000);
  await expect(log.checkSegments()).rejects.toThrow(files.pathOf(1));
});

test("a segment goes only when no pointer names it, whatever the order of the keys", async () => {
  const { log, segments } = await start();
  await log.write([large(1), large(2)]);
  await log.write([large(3), large(9)]);
  await log.write([large(8)]);
  await log.write([dropBelow(5)]);
  await log.write([large(2)]);
  await log.write([large(8)]);
  await log.compact("b");
  expect(segments()).toEqual([2, 4, 5]);
  expect(await log.sizeBytes("b")).toBeLessThan(9 * PAGE_BYTES);
  for (const key of [2, 8, 9]) expect(await valueAt(log, key)).toHaveLength(5000);
});

test("a snapshot keeps its segments, and a number is never used again", async () => {
  const { log, segments, reopen } = await start();
  await log.write([large(1)]);
  const snapshot = log.snapshot();
  await log.write([dropBelow(5)]);
  await log.compact("b");
  const reading = valueAt(snapshot, 1);
  snapshot.release();
  expect(await reading).toHaveLength(5000);
  await log.close();
  expect(segments()).toEqual([]);
  await (await reopen()).log.write([large(1)]);
  expect(segments()).toEqual([2]);
});

test("a segment stays while a batch for it is prepared, or is being written", async () => {
  const { log, inner } = await start(2 ** 20);
  await log.write([large(1), dropBelow(5)]);
  const batch = [large(6)];
  await log.prepare(batch);
  await log.compact("b");

  const [reached, gate] = [deferred(), deferred()];
  const write = inner.write.bind(inner);
  vi.spyOn(inner, "write").mockImplementationOnce(async (operations) => {
    reached.resolve();
    await gate.promise;
    await write(operations);
  });
  const written = log.write(batch);
  await reached.promise;
  const compacted = log.compact("b");
  await isPending(compacted);
  gate.resolve();
  await Promise.all([written, compacted]);
  expect(await valueAt(log, 6)).toEqual(batch[0]!.value);
});

test("another write overtakes one that is only prepared", async () => {
  const { log, files } = await start();
  const gate = deferred();
  vi.spyOn(files, "syncNames").mockReturnValueOnce(gate.promise);
  const prepared = log.prepare([large(1)]);
  await log.write([put("a", "01", "01")]);
  await log.sync();
  expect(await isPending(prepared)).toBe(true);
  gate.resolve();
  await prepared;
  expect(await valueAt(log, 1)).toBeUndefined();
});

test("restarts share a segment, and drop what was never committed", async () => {
  const { log, files, segments, reopen } = await start(2 ** 20);
  await log.write([large(0)]);
  await log.close();
  for (let key = 1; key < 9; key++) {
    const again = (await reopen()).log;
    await again.write([large(key)]);
    await again.prepare([large(99)]);
    await again.close();
  }
  const last = (await reopen()).log;
  expect([segments(), statSync(files.pathOf(1)).size]).toEqual([[1], 9 * 2 * PAGE_BYTES]);
  for (let key = 0; key < 9; key++) expect(await valueAt(last, key)).toHaveLength(5000);
});

test("nothing is written after a segment's write has failed", async () => {
  const { log, files } = await start();
  vi.spyOn(files, "syncNames").mockRejectedValueOnce(new Error("Input/output error"));
  for (const batch of [[large(1)], [put("a", "01", "01")]])
    await expect(log.write(batch)).rejects.toMatchObject({ code: "IO_ERROR" });
  await expect(log.sync()).rejects.toMatchObject({ code: "IO_ERROR" });
  expect(await valueAt(log, 1)).toBeUndefined();
});

test("shared memory may be used again once it is copied, which is before the sync", async () => {
  const { log, files } = await start();
  const synced = deferred();
  vi.spyOn(files, "syncNames").mockReturnValue(synced.promise);
  const slab = allocateAligned(65_536).fill(randomBytes(65_536));
  const values = [slab.subarray(100, 9000), slab.subarray(10, 90)];
  const expected = values.map((value) => Buffer.from(value));
  const operations = values.map((value, key) => large(key, value));
  const prepared = log.prepare(operations);
  await log.copy(operations);
  slab.fill(0);
  expect(await isPending(prepared)).toBe(true);
  synced.resolve();
  await log.write(operations);
  expect([await valueAt(log, 0), await valueAt(log, 1)]).toEqual(expected);
});

test("a batch that is copied as it grows spans segments, and needs one sync of each", async () => {
  const { log, files, segments, reopen } = await start(4 * PAGE_BYTES);
  const syncs: number[] = [];
  const open = files.open;
  vi.spyOn(files, "open").mockImplementation(async (segment, length) => {
    const file = await open(segment, length);
    return { ...file, sync: () => file.sync().then(() => void syncs.push(segment)) };
  });
  const slab = allocateAligned(65_536);
  const operations: ReturnType<typeof large>[] = [];
  for (let key = 0; key < 6; key++) {
    operations.push(large(key, slab.fill(key).subarray(0, 5000)));
    await log.copy(operations);
  }
  slab.fill(99);
  expect(await valueAt(log, 0)).toBeUndefined();
  await log.write(operations);
  expect([segments(), syncs.sort()]).toEqual([
    [1, 2, 3],
    [1, 2, 3],
  ]);
  await log.close();
  const again = (await reopen()).log;
  for (let key = 0; key < 6; key++)
    expect(await valueAt(again, key)).toEqual(Buffer.alloc(5000, key));
});

test("an empty batch that is never written is not kept", async () => {
  const { log } = await start();
  const kept = vi.spyOn(Map.prototype, "set");
  const empty: Operation[] = [];
  await Promise.all([log.copy(empty), log.prepare(empty)]);
  const keys = kept.mock.calls.map(([key]) => key);
  kept.mockRestore();
  expect(keys).not.toContain(empty);
});
