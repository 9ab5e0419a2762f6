import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { MIB } from "../../src/shared/constants.js";
import { pageFile, readPages } from "../../src/shared/files/direct-io.js";
import { allocateAligned, pageEnd } from "../../src/shared/threads/shared-memory.js";

const PIECE_BYTES = 8 * MIB;
/** So many files are under way at once, so that the disk never waits for this thread. */
const FILES_AHEAD = 3;

async function copyFile(from: string, to: string | undefined, memory: Buffer): Promise<void> {
  const copy =
    to === undefined ? undefined : await pageFile(await open(to, "wx"), (flags) => open(to, flags));
  const { size } = await stat(from);
  for (let at = 0; at < size; at += PIECE_BYTES) {
    const pages = memory.subarray(0, pageEnd(Math.min(PIECE_BYTES, size - at)));
    await readPages(from, at, pages, true);
    await copy?.write(at, [pages]);
  }
  await copy?.sync();
  await copy?.close();
}

const memories = Array.from({ length: FILES_AHEAD }, () => allocateAligned(PIECE_BYTES));

/** Reads every file under a folder with direct I/O and, given `target`, writes and syncs a copy there. */
export async function copyFiles(folder: string, target?: string): Promise<void> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).entries();
  const copyRest = async (memory: Buffer): Promise<void> => {
    for (const [number, { parentPath, name }] of files)
      await copyFile(join(parentPath, name), target && join(target, String(number)), memory);
  };
  await Promise.all(memories.map(copyRest));
}
