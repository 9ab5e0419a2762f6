import { accessSync, constants, readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { hasCode, VerityError } from "../errors.js";
import { reasonOf } from "./read-file.js";

export const STANDARD_INPUT = "-";

export interface ResponseInput {
  readonly path: string;
  /** Unknown for a pipe. */
  readonly sizeBytes: number | undefined;
}

/** The system's own: .DS_Store and the like. */
const SYSTEM_FILE = /^(\.|(thumbs\.db|desktop\.ini)$)/i;
const NUMBER = /\d+/g;
const MAX_DIGITS = 20;

function sortedBy(names: readonly string[], keyOf: (name: string) => string): string[] {
  const keyed = names.toSorted().map((name) => ({ name, key: keyOf(name) }));
  return keyed
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ name }) => name);
}

/** 2 comes before 10. Names of one length are padded already, perhaps in hex, and sort as they are. */
function inNaturalOrder(names: readonly string[]): string[] {
  if (names.every(({ length }) => length === names[0]?.length)) return names.toSorted();
  return sortedBy(names, (name) =>
    name.replace(NUMBER, (digits) => digits.padStart(MAX_DIGITS, "0")),
  );
}

/** Whether these are numbered files as a shell sorts them for `*`, in some locales without punctuation. */
function isNumberedGlob(paths: readonly string[]): boolean {
  if (new Set(paths.map((path) => path.replace(NUMBER, "0"))).size > 1) return false;
  const orders = [paths.toSorted(), sortedBy(paths, (path) => path.replace(/[\W_]/g, ""))];
  return orders.some((order) => order.every((path, at) => path === paths[at]));
}

function inspect(path: string): Stats {
  try {
    const entry = statSync(path);
    if (entry.isFile()) accessSync(path, constants.R_OK);
    return entry;
  } catch (error) {
    if (hasCode(error, "ENOENT")) throw new VerityError("NOT_FOUND", `${path} does not exist`);
    throw new VerityError("SOURCE_FAILED", `cannot read ${path}: ${reasonOf(error)}`);
  }
}

function listFolder(folder: string): ResponseInput[] {
  const sizes = new Map<string, number>();
  for (const name of readdirSync(folder).filter((each) => !SYSTEM_FILE.test(each))) {
    const path = join(folder, name);
    const entry = inspect(path);
    if (entry.isFile()) sizes.set(path, entry.size);
    else if (name === "ranges")
      throw new VerityError(
        "NOT_FOUND",
        `${folder} is a chain folder; its responses are in ${path}`,
      );
  }
  if (sizes.size === 0) throw new VerityError("NOT_FOUND", `${folder} holds no files`);
  return inNaturalOrder([...sizes.keys()]).map((path) => ({ path, sizeBytes: sizes.get(path) }));
}

function expand(path: string): ResponseInput[] {
  if (path === STANDARD_INPUT) return [{ path, sizeBytes: undefined }];
  const entry = inspect(path);
  if (entry.isDirectory()) return listFolder(path);
  return [{ path, sizeBytes: entry.isFile() ? entry.size : undefined }];
}

/** The files that `paths` stand for, in the order to import them. */
export function listResponses(paths: readonly string[]): ResponseInput[] {
  return (isNumberedGlob(paths) ? inNaturalOrder(paths) : paths).flatMap(expand);
}
