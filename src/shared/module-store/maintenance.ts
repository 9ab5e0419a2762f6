import { asVerityError } from "../errors.js";
import { removeLmdbFile, syncPath } from "./files.js";
import { requireIntact } from "./integrity.js";
import { LmdbFile } from "./lmdb-file.js";
import { lockAsReader, lockAsWriter, withoutReaders } from "./locks.js";
import { draftPath, existingStorePath } from "./paths.js";
import { type Compaction, StoreWriter } from "./store-writer.js";

/** Reads a store whether or not a writer has it open, here or in another process. */
export async function readStore<T>(
  directory: string,
  name: string,
  read: (file: LmdbFile) => T | Promise<T>,
): Promise<T> {
  const unlock = await lockAsReader(existingStorePath(directory, name));
  let file: LmdbFile | undefined;
  try {
    // Looked up again, since a purge may have ended just before the lock was taken.
    const path = existingStorePath(directory, name);
    await requireIntact(path);
    file = new LmdbFile(path);
    return await read(file);
  } finally {
    file?.close();
    unlock();
  }
}

/** Refuses a store that is in use. */
export async function compactStore(directory: string, name: string): Promise<Compaction> {
  const writer = await StoreWriter.open(existingStorePath(directory, name));
  try {
    return await writer.compact();
  } finally {
    await writer.close();
  }
}

export function purgeStore(directory: string, name: string): void {
  const path = existingStorePath(directory, name);
  const unlock = lockAsWriter(path);
  try {
    withoutReaders(path, () => [draftPath(path), path].forEach(removeLmdbFile));
    syncPath(directory);
  } catch (error) {
    throw asVerityError(error, "IO_ERROR", `cannot purge ${path}`);
  } finally {
    unlock();
  }
}
