import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { asVerityError, VerityError } from "../errors.js";
import type { LmdbFile } from "./lmdb-file.js";
import { draftPath, readerTablePath } from "./paths.js";
import { writeLmdbFile } from "./replace-file.js";

/** Copies one committed snapshot, while the writer goes on. */
export async function backUp(file: LmdbFile, destination: string): Promise<void> {
  const taken = [destination, readerTablePath(destination)].find((path) => existsSync(path));
  if (taken !== undefined)
    throw new VerityError("INVALID_ARGUMENT", `${taken} exists; a backup overwrites nothing`);
  const draft = draftPath(`${resolve(destination)}.${randomUUID()}`);
  await writeLmdbFile(destination, (path) => file.copyTo(path), { draft }).catch(
    (error: unknown) => {
      throw asVerityError(error, "IO_ERROR", `cannot write the backup ${destination}`);
    },
  );
}
