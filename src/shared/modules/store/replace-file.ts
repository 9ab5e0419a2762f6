import { randomUUID } from "node:crypto";
import { existsSync, renameSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { asVerityError, VerityError } from "../../errors.js";
import { writeAtomically } from "../../files/durable-writes.js";
import type { LmdbFile } from "./lmdb-file.js";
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

/** Copies one committed snapshot, while the writer goes on. */
export async function backUp(file: LmdbFile, destination: string): Promise<void> {
  const taken = [destination, readerTablePath(destination)].find((path) => existsSync(path));
  if (taken !== undefined)
    throw new VerityError("INVALID_ARGUMENT", `${taken} exists; a backup overwrites nothing`);
  const draft = draftPath(`${resolve(destination)}.${randomUUID()}`);
  await writeLmdbFile(destination, (path) => file.copyTo(path), { draft }).catch(
    (error: unknown) => {
      throw asVerityError(error, "IO_ERROR", `cannot write the backup ${destination}`);
    },
  );
}
