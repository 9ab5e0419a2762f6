import { existsSync } from "node:fs";
import { link, realpath, stat, writeFile } from "node:fs/promises";
import { ignore } from "../async/promises.js";
import { hasCode, VerityError } from "../errors.js";
import { writeAtomically } from "./durable-writes.js";
import { reasonOf } from "./read-file.js";
import { writeStream } from "./write-stream.js";

export type Content = string | Uint8Array | AsyncIterable<Uint8Array>;

/** Node's own message would name the draft, which means nothing to the caller. */
export function outputError(what: string, cause: unknown): VerityError {
  return new VerityError("OUTPUT_FAILED", `cannot write ${what}: ${reasonOf(cause)}`, { cause });
}

export async function isStreamPath(path: string): Promise<boolean> {
  return (await stat(path).catch(ignore))?.isFile() === false;
}

/** Creates a file that only its owner can read. Of callers that race, the first one's content stays. */
export async function createSecretFile(path: string, content: Content): Promise<void> {
  const write = (draft: string): unknown => writeFile(draft, content, { flag: "wx", mode: 0o600 });
  await writeAtomically(path, { write, move: link }).catch((error: unknown) => {
    if (!hasCode(error, "EEXIST")) throw outputError(path, error);
  });
}

/** Writes a file that appears whole or not at all. A pipe or a device is written as it goes. */
export async function writeOutputFile(path: string, content: Content): Promise<void> {
  const write = (draft: string): unknown =>
    typeof content === "string" || content instanceof Uint8Array
      ? writeFile(draft, content, { flag: "wx" })
      : writeStream(draft, content);
  try {
    if (await isStreamPath(path)) await writeFile(path, content);
    else await writeAtomically(existsSync(path) ? await realpath(path) : path, { write });
  } catch (error) {
    throw error instanceof VerityError ? error : outputError(path, error);
  }
}
