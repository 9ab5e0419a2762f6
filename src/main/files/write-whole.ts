import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { getSystemErrorMap } from "node:util";
import { ignore } from "../../shared/async.js";
import { hasCode, messageOf, VerityError } from "../../shared/errors.js";
import { syncDirectory, syncFile } from "./sync.js";

export type Content = string | Uint8Array | AsyncIterable<Uint8Array>;

/** Node's own message would name the draft, which means nothing to the caller. */
function reasonOf(error: unknown): string {
  const { errno = 0 } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? messageOf(error);
}

async function replaceFile(path: string, content: Content): Promise<void> {
  // Hidden, so that importing the folder passes over what a killed process left.
  const draft = join(dirname(path), `.${randomUUID()}.draft`);
  try {
    await writeFile(draft, content, { flag: "wx" });
    await syncFile(draft);
    await rename(draft, path);
    await syncDirectory(dirname(path));
  } finally {
    await rm(draft, { force: true }).catch(ignore);
  }
}

export async function isStreamPath(path: string): Promise<boolean> {
  return (await stat(path).catch(ignore))?.isFile() === false;
}

/** Writes a file that appears whole or not at all. A pipe or a device is written as it goes. */
export async function writeWhole(path: string, content: Content): Promise<void> {
  try {
    if (await isStreamPath(path)) await writeFile(path, content);
    else await replaceFile(existsSync(path) ? await realpath(path) : path, content);
  } catch (error) {
    if (hasCode(error, "EPIPE")) return;
    if (error instanceof VerityError) throw error;
    throw new VerityError("OUTPUT_FAILED", `cannot write ${path}: ${reasonOf(error)}`, {
      cause: error,
    });
  }
}
