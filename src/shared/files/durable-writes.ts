import { randomUUID } from "node:crypto";
import { closeSync, fdatasync, openSync } from "node:fs";
import { open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { ignore } from "../async/promises.js";

const datasync = promisify(fdatasync);

/** Opening and closing take microseconds, far less than a trip to the thread pool would. */
export async function syncFile(path: string): Promise<void> {
  // Windows flushes only through a handle that may write.
  const descriptor = openSync(path, "r+");
  await datasync(descriptor).finally(() => closeSync(descriptor));
}

/** Makes the names in a directory durable. Windows has no such call. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const directory = await open(path, "r");
  await directory.sync().finally(() => directory.close());
}

interface AtomicWrite {
  /** The temporary file. By default a hidden one, which an import of the folder skips. */
  readonly draft?: string;
  write(draft: string): unknown;
  /** Gives the synced draft its final name. By default a rename. */
  move?(draft: string, path: string): unknown;
}

/** Writes a file so that a crash or a power cut leaves either all of it or the old one. */
export async function writeAtomically(path: string, steps: AtomicWrite): Promise<void> {
  const { draft = join(dirname(path), `.${randomUUID()}.draft`), write, move = rename } = steps;
  try {
    await write(draft);
    await syncFile(draft);
    await move(draft, path);
    await syncDirectory(dirname(path));
  } finally {
    // The error of a failed write matters more than a draft that is left behind.
    await rm(draft, { force: true }).catch(ignore);
  }
}
