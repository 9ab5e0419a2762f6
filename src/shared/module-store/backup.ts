import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { asVerityError, VerityError } from "../errors.js";
import { publish, removeLmdbFile } from "./files.js";
import type { LmdbFile } from "./lmdb-file.js";
import { draftPath, readerTablePath } from "./paths.js";

/** Copies one committed snapshot, while the writer goes on. */
export async function backUp(file: LmdbFile, destination: string): Promise<void> {
  const taken = [destination, readerTablePath(destination)].find((path) => existsSync(path));
  if (taken !== undefined) {
    throw new VerityError("INVALID_ARGUMENT", `${taken} exists; a backup overwrites nothing`);
  }
  const draft = draftPath(`${resolve(destination)}.${randomUUID()}`);
  try {
    await file.copyTo(draft);
    publish(draft, destination);
  } catch (error) {
    if (existsSync(draft)) removeLmdbFile(draft);
    throw asVerityError(error, "IO_ERROR", `cannot write the backup ${destination}`);
  }
}
