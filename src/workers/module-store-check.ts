// A process of its own, since a damaged file may kill it. Prints what is wrong with the file.
import { accessSync, constants, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf, present } from "../shared/errors.js";
import { loadNative } from "../shared/load-native.js";
import { DAMAGED_STATUS } from "../shared/module-store/check-integrity.js";
import { LmdbFile } from "../shared/module-store/lmdb-file.js";

/** A sound file can end early too, as free pages are not written. A copy visits all the others. */
async function requireAllPages(file: LmdbFile, path: string): Promise<void> {
  const { pageBytes, allocatedBytes } = file.extent();
  const { size } = statSync(path);
  if (size >= allocatedBytes) return;
  if (size % pageBytes !== 0) throw new Error(`it is truncated to ${size} bytes`);
  const folder = mkdtempSync(join(tmpdir(), "verity-check-"));
  try {
    await file.copyTo(join(folder, "copy"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const path = present(process.argv[2], "the store's path");
let statusOnFailure = 1;
try {
  accessSync(path, constants.R_OK | constants.W_OK);
  // A binary that does not load is no damage.
  loadNative("lmdb");
  statusOnFailure = DAMAGED_STATUS;
  if (statSync(path).size === 0) throw new Error("it is empty");
  const file = new LmdbFile(path);
  file.verify();
  await requireAllPages(file, path);
  file.close();
} catch (error) {
  process.stdout.write(messageOf(error));
  process.exitCode = statusOnFailure;
}
