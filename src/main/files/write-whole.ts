import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { link, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ignore } from "../../shared/async.js";
import { hasCode, VerityError } from "../../shared/errors.js";
import { reasonOf } from "./describe-file-error.js";
import { syncDirectory, syncFile } from "./sync.js";

export type Content = string | Uint8Array | AsyncIterable<Uint8Array>;

/** Node's own message would name the draft, which means nothing to the caller. */
export function outputError(what: string, cause: unknown): VerityError {
  return new VerityError("OUTPUT_FAILED", `cannot write ${what}: ${reasonOf(cause)}`, { cause });
}

async function writeByDraft(
  path: string,
  content: Content,
  publish = rename,
  mode?: number,
): Promise<void> {
  // Hidden, so that importing the folder passes over what a killed process left.
  const draft = join(dirname(path), `.${randomUUID()}.draft`);
  try {
    await writeFile(draft, content, { flag: "wx", mode });
    await syncFile(draft);
    await publish(draft, path);
    await syncDirectory(dirname(path));
  } finally {
    await rm(draft, { force: true }).catch(ignore);
  }
}

export async function isStreamPath(path: string): Promise<boolean> {
  return (await stat(path).catch(ignore))?.isFile() === false;
}

/** Creates a file that only its owner can read. Of callers that race, the first one's content stays. */
export async function createSecretFile(path: string, content: Content): Promise<void> {
  await writeByDraft(path, content, link, 0o600).catch((error: unknown) => {
    if (!hasCode(error, "EEXIST")) throw outputError(path, error);
  });
}

/** Writes a file that appears whole or not at all. A pipe or a device is written as it goes. */
export async function writeWhole(path: string, content: Content): Promise<void> {
  try {
    if (await isStreamPath(path)) await writeFile(path, content);
    else await writeByDraft(existsSync(path) ? await realpath(path) : path, content);
  } catch (error) {
    throw error instanceof VerityError ? error : outputError(path, error);
  }
}
