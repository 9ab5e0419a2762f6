import { accessSync, constants, existsSync, realpathSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, sep } from "node:path";
import type { Command } from "commander";
import { type ErrorCode, ignoreCode, VerityError } from "../../shared/errors.js";
import { reasonOf } from "../../shared/files/read-file.js";
import { isStandardOutput } from "./write-output.js";

/** Throws why a path will not do. */
type Check = (path: string) => void;

/** A shell leaves `~` alone after `=` and in quotes. */
function expandHome(path: string): string {
  const [first = ""] = path.replaceAll(sep, "/").split("/");
  if (first === "~") return homedir() + path.slice(1);
  // Someone else's home, which would otherwise become a folder of that name.
  if (first.startsWith("~") && first !== path && !existsSync(first))
    throw new VerityError("INVALID_ARGUMENT", `cannot expand ${first}; write ${path} in full`);
  return path;
}

const isChainStore = (folder: string): boolean =>
  ["CURRENT", "IDENTITY"].every((name) => existsSync(join(folder, name)));

/** Whether a folder is where a database keeps its chain or its proofs. */
const holdsChainFiles = (folder: string): boolean =>
  isChainStore(folder) || (basename(folder) === "proofs" && isChainStore(dirname(folder)));

/** Whether a file is one that a datadir keeps beside its chain, such as a module's store. */
function liesBesideChain(file: string): boolean {
  const folder = dirname(file);
  if (basename(file) === "node.key") return isChainStore(join(folder, "chain"));
  const isStore = basename(folder) === "modules" && /\.mdb(-lock)?$/.test(file);
  return (
    (isStore || basename(folder) === "diagnostics") && isChainStore(join(dirname(folder), "chain"))
  );
}

function entryAt(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    // `throwIfNoEntry` would also pass over a file in the middle of the path.
    return ignoreCode("ENOENT")(error);
  }
}

function checkFolder(path: string): void {
  if (entryAt(path)?.isDirectory() === false) throw new Error("it is a file, not a folder");
  if (isChainStore(path)) throw new Error("it is a part of a datadir; name the folder above it");
}

function checkInput(path: string): void {
  if (statSync(path).isDirectory()) throw new Error("it is a folder, not a file");
  accessSync(path, constants.R_OK);
}

function checkOutput(path: string): void {
  if (isStandardOutput(path)) return;
  const entry = entryAt(path);
  if (entry?.isDirectory() || path.endsWith("/") || path.endsWith(sep))
    throw new Error("it is a folder, not a file");
  const replaced = entry?.isFile() ? realpathSync(path) : undefined;
  const folder = dirname(replaced ?? path);
  if (holdsChainFiles(folder) || (replaced && liesBesideChain(replaced)))
    throw new Error("it is among a database's own files");
  // A pipe or a device is written itself; a file is replaced through its folder.
  accessSync(entry?.isFile() === false ? path : folder, constants.W_OK);
}

function checkManifest(path: string): void {
  const inside = join(path, "module.toml");
  if (existsSync(inside)) throw new Error(`it is a folder, not a file; name ${inside}`);
  checkInput(path);
}

function checkVerifier(path: string): void {
  if (path !== "none" && !path.startsWith("file:")) checkInput(path);
}

/** Path checks by help placeholder; those that are read before any work need none. */
const KINDS: Readonly<Record<string, readonly [Check, ErrorCode, string] | undefined>> = {
  DIR: [checkFolder, "IO_ERROR", "cannot use"],
  MANIFEST: [checkManifest, "INVALID_MANIFEST", "cannot read"],
  MANIFESTS: [(path) => accessSync(path, constants.R_OK), "INVALID_MANIFEST", "cannot read"],
  MODULE: [checkVerifier, "VERIFIER_FAILED", "cannot load the verifier"],
  TARBALL: [checkInput, "SOURCE_FAILED", "cannot read"],
  OUTPUT: [checkOutput, "OUTPUT_FAILED", "cannot write"],
  FILE: undefined,
  FIXTURES: undefined,
  PATH: undefined,
  A: undefined,
  B: undefined,
};

/** The commands whose FILE argument is written. */
const WRITERS = ["export", "backup"];

function prepare(value: unknown, placeholder: string, name: string, isOutput: boolean): unknown {
  if (Array.isArray(value)) return value.map((each) => prepare(each, placeholder, name, isOutput));
  if (typeof value !== "string" || !(placeholder in KINDS)) return value;
  // An unset shell variable gives an empty path, which would mean the current folder.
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
