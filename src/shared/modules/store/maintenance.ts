import { asVerityError } from "../../errors.js";
import { syncDirectory } from "../../files/durable-writes.js";
import { requireIntact } from "./check-integrity.js";
import { LmdbFile } from "./lmdb-file.js";
import { lockAsReader, lockAsWriter, withoutReaders } from "./locks.js";
import { draftPath, existingStorePath } from "./paths.js";
import { removeLmdbFile } from "./replace-file.js";
import { StoreSnapshot } from "./snapshot.js";
import { type Compaction, StoreWriter } from "./store-writer.js";

interface OpenStore {
  readonly file: LmdbFile;
  close(): void;
}

/** Opens a store whether or not a writer has it open, here or in another process. */
async function openToRead(
  directory: string,
  name: string,
  check: typeof requireIntact,
): Promise<OpenStore> {
  const unlock = await lockAsReader(existingStorePath(directory, name));
  try {
    // Looked up again, since a purge may have ended just before the lock was taken.
    const path = existingStorePath(directory, name);
    await check(path);
    const file = new LmdbFile(path);
    const close = (): void => {
      file.close();
      unlock();
    };
    return { file, close };
  } catch (error) {
    unlock();
    throw error;
  }
}

export async function readStore<T>(
  directory: string,
  name: string,
  read: (file: LmdbFile) => T | Promise<T>,
): Promise<T> {
  const { file, close } = await openToRead(directory, name, requireIntact);
  try {
    return await read(file);
  } finally {
    close();
  }
}

export async function openSnapshot(
  directory: string,
  name: string,
  check: typeof requireIntact,
): Promise<StoreSnapshot> {
  const { file, close } = await openToRead(directory, name, check);
  return new StoreSnapshot(file, close);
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

export async function purgeStore(directory: string, name: string): Promise<void> {
  const path = existingStorePath(directory, name);
  const unlock = lockAsWriter(path);
  try {
    withoutReaders(path, () => [draftPath(path), path].forEach(removeLmdbFile));
    await syncDirectory(directory);
  } catch (error) {
    throw asVerityError(error, "IO_ERROR", `cannot purge ${path}`);
  } finally {
    unlock();
  }
}
