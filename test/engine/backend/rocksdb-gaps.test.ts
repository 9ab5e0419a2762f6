// What the binding leaves undone, and the backend makes up for.
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test, vi } from "vitest";
import { LogSync } from "../../../src/main/engine/backend/rocksdb/wal-fsync.js";
import { syncDirectory, syncFile } from "../../../src/shared/files/durable-writes.js";
import { copyOfFolder, fileDigests, scratchFolder } from "../../support/files.js";
import { FAMILIES, hex, MEMTABLE_BYTES, openRocksDb, put, rowsOf } from "./support.js";

vi.mock("../../../src/shared/files/durable-writes.js", { spy: true });

const corrupt = { code: "DATABASE_CORRUPT" };

const filesOf = (folder: string, extension: string) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(extension))
    .map((name) => join(folder, name));

const bytesOf = (folder: string, extension: string) =>
  filesOf(folder, extension).reduce(
    (sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0),
    0,
  );

/** A crashed store whose log holds three batches, each across both families. */
async function loggedStore({ isSynced = false } = {}) {
  const live = scratchFolder();
  const backend = await openRocksDb(live, "create");
  for (const key of ["01", "02", "03"])
    await backend.write([put("a", key, key), put("b", key, key.repeat(20_000))]);
  if (isSynced) await backend.sync();
  const folder = copyOfFolder(live);
  await backend.close();
  const log = filesOf(folder, ".log").at(-1) ?? "";
  return { folder, log, logBytes: readFileSync(log) };
}

test("a torn tail loses its batch in every family, and no other", async () => {
  const { folder, log, logBytes } = await loggedStore();
  writeFileSync(log, logBytes.subarray(0, -100));
  const backend = await openRocksDb(folder, "read-write");
  for (const family of ["a", "b"])
    expect((await rowsOf(backend, family)).map(([key]) => key)).toEqual(["01", "02"]);
});

test("damage inside the synced log is refused", async () => {
  const { folder, log, logBytes } = await loggedStore({ isSynced: true });
  writeFileSync(log, logBytes.fill(0xee, 1000, 1010));
  await expect(openRocksDb(folder, "read-only")).rejects.toMatchObject(corrupt);
});

test("a store that has lost CURRENT is refused untouched", async () => {
  const { folder } = await loggedStore();
  rmSync(join(folder, "CURRENT"));
  const before = fileDigests(folder);
  for (const mode of ["read-only", "read-write"] as const)
    await expect(openRocksDb(folder, mode)).rejects.toMatchObject(corrupt);
  expect(fileDigests(folder)).toEqual(before);
});

test("a read-only open creates no family and no directory, and changes no byte", async () => {
  const { folder } = await loggedStore();
  const before = fileDigests(folder);
  const more = [...FAMILIES, { name: "c", workload: "small" } as const];
  await expect(openRocksDb(folder, "read-only", more)).rejects.toMatchObject(corrupt);
  await expect(openRocksDb(join(folder, "none"), "read-only")).rejects.toMatchObject(corrupt);
  expect(existsSync(join(folder, "none"))).toBe(false);
  const backend = await openRocksDb(folder, "read-only");
  expect(await rowsOf(backend, "a")).toHaveLength(3);
  await backend.close();
  expect(fileDigests(folder)).toEqual(before);
  await expect(openRocksDb(folder, "read-write", more)).rejects.toMatchObject(corrupt);
});

test("a lock is told from corruption", async () => {
  const folder = scratchFolder();
  await openRocksDb(folder, "create");
  await expect(openRocksDb(folder, "read-write")).rejects.toMatchObject({
    code: "DATABASE_LOCKED",
  });
});

test("a failed write gives its cause, and does not hang the close", async () => {
  const backend = await openRocksDb((await loggedStore()).folder, "read-only");
  await expect(backend.write([put("a", "09", "09")])).rejects.toThrow(/read.only/i);
  await expect(backend.sync()).rejects.toMatchObject({ code: "IO_ERROR" });
  await backend.close();
});

test("nothing is written after a failed fsync", async () => {
  const backend = await openRocksDb(scratchFolder(), "create");
  vi.mocked(syncFile).mockRejectedValueOnce(new Error("Input/output error"));
  await expect(backend.sync()).rejects.toMatchObject({ code: "IO_ERROR" });
  await expect(backend.write([put("a", "01", "01")])).rejects.toMatchObject({ code: "IO_ERROR" });
});

test("a sync covers each log from the last one synced, and the directory for a new one", async () => {
  const folder = scratchFolder();
  const syncer = new LogSync(folder);
  const syncedAfterAdding = async (...names: string[]) => {
    for (const name of names) writeFileSync(join(folder, name), "");
    vi.clearAllMocks();
    await syncer.run();
    const files = vi.mocked(syncFile).mock.calls.map(([path]) => basename(path));
    return [...files, ...vi.mocked(syncDirectory).mock.calls.map(() => "directory")];
  };
  const [log8, log9, log10] = ["000008.log", "000009.log", "000010.log"];
  const first = [log8, log9, "SYNCED", "directory", "directory"];
  expect(await syncedAfterAdding(log8, log9)).toEqual(first);
  expect(await syncedAfterAdding()).toEqual([log9]);
  vi.mocked(syncFile).mockRejectedValueOnce(Object.assign(new Error("gone"), { code: "ENOENT" }));
  // Only a sync that starts once log 10 has been seen covers the last write to log 9.
  expect(await syncedAfterAdding(log10)).toEqual([log9, log9, log10, "directory"]);
  expect(await syncedAfterAdding()).toEqual([log10]);
});

test("a small family does not pin the log, and compaction frees a deleted range", async () => {
  const folder = scratchFolder();
  // A blob file goes only once all its values have, and holds up to two logs of them.
  const backend = await openRocksDb(folder, "create", FAMILIES, 2 * MEMTABLE_BYTES);
  const value = Buffer.alloc(MEMTABLE_BYTES, 1);
  for (let at = 0; at < 128; at++) {
    const key = Buffer.of(at);
    await backend.write([put("a", "01", "01"), { type: "put", family: "b", key, value }]);
  }
  expect(bytesOf(folder, ".log")).toBeLessThan(64 * MEMTABLE_BYTES);
  expect(await backend.sizeBytes("b")).toBeGreaterThan(120 * MEMTABLE_BYTES);
  await backend.write([{ type: "deleteRange", family: "b", from: hex("00"), to: hex("70") }]);
  await backend.compact("b");
  await backend.close();
  expect(bytesOf(folder, ".blob")).toBeLessThan(24 * MEMTABLE_BYTES);
});
