import { closeSync, fsyncSync, openSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { readerTablePath } from "./paths.js";

export function syncPath(path: string): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Gives a finished file its name, so that a crash leaves the old file or the new one. */
export function publish(draft: string, path: string): void {
  syncPath(draft);
  for (const file of [draft, path]) rmSync(readerTablePath(file), { force: true });
  renameSync(draft, path);
  syncPath(dirname(path));
}

export function removeLmdbFile(path: string): void {
  for (const file of [readerTablePath(path), path]) rmSync(file, { force: true });
}
