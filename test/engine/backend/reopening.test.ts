import { expect, onTestFinished, test, vi } from "vitest";
import { ReopeningBackend } from "../../../src/main/engine/backend/reopening-backend.js";
import { scratchFolder } from "../../support/files.js";
import { openRocksDb, put, rowsOf } from "./support.js";

const shortage = () => new Error("IO error: While open a file for appending: Too many open files");

/** RocksDB, whose next write fails with `error` and whose first `failedOpens` reopens fail too. */
async function failingOnce(error: Error, failedOpens = 0) {
  const folder = scratchFolder();
  const inner = await openRocksDb(folder, "create");
  const reopen = vi.fn(async () => {
    if (failedOpens-- > 0) throw shortage();
    return openRocksDb(folder, "read-write");
  });
  const backend = new ReopeningBackend(inner, reopen);
  onTestFinished(() => backend.close());
  await backend.write([put("a", "01", "01"), put("b", "01", "01")]);
  vi.spyOn(inner, "write").mockRejectedValueOnce(error);
  return { backend, reopen };
}

test("a write that finds no descriptor is repeated, ahead of those that came after it", async () => {
  const { backend, reopen } = await failingOnce(shortage(), 2);
  await Promise.all([
    backend.write([put("a", "02", "01"), put("a", "03", "01")]),
    backend.write([put("a", "03", "02")]),
  ]);
  await backend.sync();
  expect(reopen).toHaveBeenCalledTimes(3);
  expect((await rowsOf(backend, "a")).join(" ")).toBe("01,01 02,01 03,02");
});

test("any other failure is not repeated", async () => {
  const { backend, reopen } = await failingOnce(new Error("No space left on device"));
  await expect(backend.write([put("a", "02", "01")])).rejects.toThrow("No space");
  expect(reopen).not.toHaveBeenCalled();
});

test("a snapshot never shows a later write across a reopen", async () => {
  const folder = scratchFolder();
  const inner = await openRocksDb(folder, "create");
  const backend = new ReopeningBackend(inner, () => openRocksDb(folder, "read-write"));
  await backend.write([put("b", "01", "01")]);
  const snapshot = backend.snapshot();
  await backend.write([put("a", "01", "01")]);
  vi.spyOn(inner, "write").mockRejectedValueOnce(shortage());
  await backend.write([put("b", "02", "01")]);
  expect(await rowsOf(snapshot, "b")).toEqual([["01", "01"]]);
  await expect(rowsOf(snapshot, "a")).rejects.toMatchObject({ code: "BUSY" });
  snapshot.release();
  await backend.close();
});
