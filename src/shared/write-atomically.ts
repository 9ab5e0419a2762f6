import { randomUUID } from "node:crypto";
import { rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ignore } from "./async.js";
import { syncDirectory, syncFile } from "./fsync.js";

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
