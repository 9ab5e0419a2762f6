import { renameSync, rmSync } from "node:fs";
import { writeAtomically } from "../write-atomically.js";
import { draftPath, readerTablePath } from "./paths.js";

export function removeLmdbFile(path: string): void {
  for (const file of [readerTablePath(path), path]) rmSync(file, { force: true });
}

/** Writes a store atomically. `whileClosed` wraps the rename, which needs the old file closed. */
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
