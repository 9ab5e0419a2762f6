import { accessSync, constants, existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, sep } from "node:path";
import type { Command } from "commander";
import { type ErrorCode, hasCode, VerityError } from "../../shared/errors.js";
import { reasonOf } from "../files/reason.js";
import { isStandardOutput } from "./save.js";

/** Throws why a path will not do. */
type Check = (path: string) => void;

/** A shell leaves `~` alone after `=` and in quotes. */
function expandHome(path: string): string {
  const isFromHome = path === "~" || path.startsWith("~/") || path.startsWith(`~${sep}`);
  return isFromHome ? homedir() + path.slice(1) : path;
}

const isChainStore = (folder: string): boolean =>
  ["CURRENT", "IDENTITY"].every((name) => existsSync(join(folder, name)));

function checkFolder(path: string): void {
  if (existsSync(path) && !statSync(path).isDirectory())
    throw new Error("it is a file, not a folder");
  try {
    statSync(path);
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
  }
  if (isChainStore(path)) throw new Error("it is a part of a datadir; name the folder above it");
}

function checkInput(path: string): void {
  if (statSync(path).isDirectory()) throw new Error("it is a folder, not a file");
  accessSync(path, constants.R_OK);
}

function checkOutput(path: string): void {
  if (isStandardOutput(path)) return;
  const entry = statSync(path, { throwIfNoEntry: false });
  if (entry?.isDirectory() || path.endsWith("/") || path.endsWith(sep))
    throw new Error("it is a folder, not a file");
  if (isChainStore(dirname(path))) throw new Error("it is among a database's own files");
  // A file is replaced through its folder; a pipe or a device is written itself.
  accessSync(entry?.isFile() === false ? path : dirname(path), constants.W_OK);
}

function checkVerifier(path: string): void {
  if (path !== "none" && !path.startsWith("file:")) checkInput(path);
}

/** By the placeholder in a command's help. Whatever reads a FILE or a PATH does so before any work. */
const KINDS: Readonly<Record<string, readonly [Check, ErrorCode, string] | undefined>> = {
  DIR: [checkFolder, "IO_ERROR", "cannot use"],
  MANIFEST: [checkInput, "INVALID_MANIFEST", "cannot read"],
  MODULE: [checkVerifier, "VERIFIER_FAILED", "cannot load the verifier"],
  TARBALL: [checkInput, "SOURCE_FAILED", "cannot read"],
  OUTPUT: [checkOutput, "OUTPUT_FAILED", "cannot write"],
  FILE: undefined,
  PATH: undefined,
};

/** The commands whose FILE argument is written. */
const WRITERS = ["export", "backup"];

function prepare(value: unknown, placeholder: string, name: string, isOutput: boolean): unknown {
  if (Array.isArray(value)) return value.map((each) => prepare(each, placeholder, name, isOutput));
  if (typeof value !== "string" || !(placeholder in KINDS)) return value;
  // As an unset variable gives it. It would mean the current folder.
  if (value === "") throw new VerityError("INVALID_ARGUMENT", `${name} must not be empty`);
  const path = expandHome(value);
  const kind = KINDS[isOutput && placeholder === "FILE" ? "OUTPUT" : placeholder];
  if (!kind) return path;
  const [check, code, refusal] = kind;
  try {
    check(path);
    return path;
  } catch (error) {
    throw new VerityError(code, `${refusal} ${path}: ${reasonOf(error)}`);
  }
}

/** Expands `~` in each path that a command was given, and refuses one that cannot work. */
export function preparePaths(command: Command): void {
  for (const option of command.options) {
    const key = option.attributeName();
    const placeholder = /<([A-Z]+)/.exec(option.flags)?.[1] ?? "";
    const value = command.getOptionValue(key);
    if (value === undefined) continue;
    command.setOptionValue(key, prepare(value, placeholder, `--${option.name()}`, key === "out"));
  }
  const isWriter = WRITERS.includes(command.name());
  command.processedArgs = command.registeredArguments.map((argument, at) =>
    prepare(command.processedArgs[at], argument.name(), argument.name(), isWriter),
  );
}
