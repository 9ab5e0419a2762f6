// A process of its own, since a damaged file may kill it. Prints what is wrong with the file.
import { mkdtempSync, rmSync, statSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf, present, VerityError } from "../../shared/errors.js";
import { loadNative } from "../../shared/installation.js";
import { DAMAGED_STATUS, READING_MARK } from "../../shared/modules/store/check-integrity.js";
import { LmdbFile } from "../../shared/modules/store/lmdb-file.js";

const MDB_READERS_FULL = -30_790;

/** Node names a failed system call, and LMDB gives its number. LMDB's own errors are negative. */
function isFaultOfMachine(error: unknown): boolean {
  if (error instanceof VerityError) return error.code !== "DECODE_ERROR";
  if (!(error instanceof Error) || "syscall" in error) return true;
  const code = "code" in error && error.code;
  return typeof code === "number" && (code > 0 || code === MDB_READERS_FULL);
}

/** A sound file can end early too, as free pages are not written. A copy visits all the others. */
async function requireAllPages(file: LmdbFile, path: string): Promise<void> {
  const { pageBytes, allocatedBytes } = file.extent();
  const { size } = statSync(path);
  if (size >= allocatedBytes) return;
  if (size % pageBytes !== 0) throw new Error(`it is truncated to ${size} bytes`);
  const folder = mkdtempSync(join(tmpdir(), "verity-check-"));
  try {
    await file.copyTo(join(folder, "copy"));
  } catch (error) {
    // These errors have no code. A page past the end of the file is a bad address, or a crash.
    if (/^MDB_|^Bad address/.test(messageOf(error))) throw error;
    throw new VerityError("IO_ERROR", `cannot copy it to ${folder}: ${messageOf(error)}`);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const path = present(process.argv[2], "the store's path");
try {
  loadNative("lmdb");
  if (statSync(path).size === 0) throw new Error("it is empty");
  writeSync(1, READING_MARK);
  const file = new LmdbFile(path);
  file.verify();
  await requireAllPages(file, path);
  file.close();
} catch (error) {
  process.stdout.write(messageOf(error));
  process.exitCode = isFaultOfMachine(error) ? 1 : DAMAGED_STATUS;
}
