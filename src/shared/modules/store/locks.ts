import { closeSync, openSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { onCode, retry } from "../../async/retry.js";
import { VerityError } from "../../errors.js";
import { loadNative } from "../../installation.js";
import { createForOwner, makeFolderForOwner } from "./ownership.js";

export type Unlock = () => void;

/** A file is replaced in a few milliseconds, so a reader waits for that instead of failing. */
const READER_ATTEMPTS = 100;
const READER_RETRY_MS = 50;

// Pinned: 1.6.0 crashes Node 20 as it loads.
const native = (): typeof import("fs-native-extensions") => loadNative("fs-native-extensions");

/** Windows may take its time to drop the lock of a handle that is merely closed. */
function release(descriptor: number): void {
  native().unlock(descriptor);
  closeSync(descriptor);
}

// These are the kernel's locks, so they hold between threads too and end with their process.
// Their files are never deleted: two holders could then lock different files of one name.
function tryToLock(path: string, role: string, shared: boolean): Unlock | undefined {
  const folder = join(dirname(path), ".locks");
  const file = join(folder, `${basename(path)}.${role}`);
  for (const each of [dirname(path), folder]) makeFolderForOwner(each);
  createForOwner(file);
  const descriptor = openSync(file, shared ? "r" : "r+");
  let locked = false;
  try {
    locked = native().tryLock(descriptor, { shared });
    return locked ? () => release(descriptor) : undefined;
  } finally {
    if (!locked) closeSync(descriptor);
  }
}

function refuse(path: string, use: string): never {
  throw new VerityError("DATABASE_LOCKED", `the module store ${path} is in use: ${use}`);
}

export function lockAsWriter(path: string): Unlock {
  return tryToLock(path, "writer", false) ?? refuse(path, "it is open for writing elsewhere");
}

/** Keeps the file from being replaced or deleted. The writer goes on committing. */
export function lockAsReader(path: string): Promise<Unlock> {
  return retry(() => tryToLock(path, "readers", true) ?? refuse(path, "it is being replaced"), {
    backoff: () => READER_RETRY_MS,
    shouldRetry: onCode("DATABASE_LOCKED", READER_ATTEMPTS),
  });
}

export function withoutReaders(path: string, work: () => void): void {
  const unlock = tryToLock(path, "readers", false) ?? refuse(path, "it is being read or copied");
  try {
    work();
  } finally {
    unlock();
  }
}
