import { renameSync, rmSync } from "node:fs";
import { writeAtomically } from "../write-atomically.js";
import { draftPath, readerTablePath } from "./paths.js";

export function removeLmdbFile(path: string): void {
  for (const file of [readerTablePath(path), path]) rmSync(file, { force: true });
}

/**
 * Writes an LMDB file atomically. `whileClosed` runs the rename, during which the old file must not
 * be open, because Windows cannot replace a mapped file.
 */
export function writeLmdbFile(
  path: string,
  write: (draft: string) => unknown,
  { draft = draftPath(path), whileClosed = (rename: () => void): void => rename() } = {},
): Promise<void> {
  const rename = (): void => {
    for (const file of [draft, path]) rmSync(readerTablePath(file), { force: true });
    renameSync(draft, path);
  };
  return writeAtomically(path, { draft, write, move: () => whileClosed(rename) });
}
