import { closeSync, fsyncSync, openSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { readerTablePath } from "./paths.js";

/** On macOS Node's fsync is `F_FULLFSYNC`, which reaches through the drive's cache. */
function sync(path: string, flags: "r" | "r+"): void {
  const descriptor = openSync(path, flags);
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Windows cannot flush a folder through Node, and leaves names to the file system's journal. */
export function syncFolder(path: string): void {
  if (process.platform !== "win32") sync(path, "r");
}

/**
 * Gives a finished file its name, so that a crash leaves the old file or the new one. Nobody may
 * have either open, as Windows neither replaces nor deletes a file that is mapped.
 */
export function publish(draft: string, path: string): void {
  // Windows flushes only through a handle that may write.
  sync(draft, "r+");
  for (const file of [draft, path]) rmSync(readerTablePath(file), { force: true });
  renameSync(draft, path);
  syncFolder(dirname(path));
}

export function removeLmdbFile(path: string): void {
  for (const file of [readerTablePath(path), path]) rmSync(file, { force: true });
}
