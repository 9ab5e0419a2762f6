// Read-only opens while a writer removes files.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { PinnedDirectory } from "../../../src/main/engine/backend/rocksdb/reader-directory-copy.js";
import { fileDigests, scratchFolder } from "../../support/files.js";
import { hex, MEMTABLE_BYTES, openRocksDb, put, rowsOf } from "./support.js";

test("a pinned reader replays logs that are deleted under it, and leaves nothing", async () => {
  const [folder, temporary] = [scratchFolder(), scratchFolder()];
  const writer = await openRocksDb(folder, "create");
  await writer.write([put("a", "01", "01")]);
  await writer.compact("a");
  await writer.write([put("a", "02", "02")]);
  await writer.close();

  const logs = readdirSync(folder).filter((name) => name.endsWith(".log"));
  const others = fileDigests(folder).filter(([name]) => !logs.includes(name!));
  const pin = PinnedDirectory.of;
  const spy = vi.spyOn(PinnedDirectory, "of").mockImplementation(async (directory) => {
    const pinned = await pin(directory);
    for (const name of logs) rmSync(join(folder, name));
    return pinned;
  });
  vi.stubEnv("TMPDIR", temporary);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    spy.mockRestore();
  });

  const reader = await openRocksDb(folder, "pinned");
  expect((await rowsOf(reader, "a")).map(([key]) => key)).toEqual(["01", "02"]);
  expect(readdirSync(temporary)).toHaveLength(1);
  await reader.close();
  expect(readdirSync(temporary)).toEqual([]);
  expect(fileDigests(folder)).toEqual(others);
});

test.each(["read-only", "pinned"] as const)(
  "to a %s reader, a file that the writer removed is a change and not corruption",
  async (mode) => {
    const folder = scratchFolder();
    const writer = await openRocksDb(folder, "create");
    const value = Buffer.alloc(MEMTABLE_BYTES, 1);
    await writer.write([{ type: "put", family: "b", key: hex("01"), value }]);
    await writer.compact("b");
    const reader = await openRocksDb(folder, mode);
    await writer.write([{ type: "deleteRange", family: "b", from: hex("00"), to: hex("02") }]);
    await writer.compact("b");
    await writer.close();
    await expect(reader.get("b", [hex("01")])).rejects.toMatchObject({ code: "DATABASE_CHANGED" });
  },
);
