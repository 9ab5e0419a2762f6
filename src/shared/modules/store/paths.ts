import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { VerityError } from "../../errors.js";

const EXTENSION = ".mdb";

export const MODULE_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;
export const MODULE_NAME_RULE =
  "must be a plain file name: 1 to 64 of A-Z, a-z, 0-9, '.', '_' and '-', starting with a letter or digit";

export function storePath(directory: string, name: string): string {
  if (typeof name === "string" && MODULE_NAME.test(name)) {
    return resolve(directory, name + EXTENSION);
  }
  const message = `the module name ${JSON.stringify(name)} ${MODULE_NAME_RULE}`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

/** Refuses a file that answers to this name only because macOS and Windows ignore case. */
export function storeExists(path: string): boolean {
  if (!existsSync(path)) return false;
  if (readdirSync(dirname(path)).includes(basename(path))) return true;
  const message = `${path} differs only in case from another store, which this system cannot tell apart`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

export function existingStorePath(directory: string, name: string): string {
  const path = storePath(directory, name);
  if (storeExists(path)) return path;
  throw new VerityError("NOT_FOUND", `there is no store of module "${name}" in ${directory}`);
}

export function storeNames(directory: string): string[] {
  if (!existsSync(directory)) return [];
  return readdirSync(directory)
    .filter((file) => file.endsWith(EXTENSION))
    .map((file) => file.slice(0, -EXTENSION.length))
    .filter((name) => MODULE_NAME.test(name))
    .sort();
}

export function modulesDirectory(datadir: string): string {
  return join(datadir, "modules");
}

/** LMDB's table of readers, which holds no data. */
export function readerTablePath(path: string): string {
  return `${path}-lock`;
}

/** Where a file is built before it takes the name `path`. */
export function draftPath(path: string): string {
  return `${path}.draft`;
}
