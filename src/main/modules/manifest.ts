import { access, constants, readFile, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { parse } from "smol-toml";
import { z } from "zod";
import { MAX_TIMER_MS, MIB } from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { findInvisibleCharacter } from "../../shared/files/read-yaml.js";
import type { Manifest } from "../../shared/modules/messages.js";
import { MODULE_NAME, MODULE_NAME_RULE } from "../../shared/modules/store/paths.js";

const MAX_MANIFEST_BYTES = MIB;

const text = z.string({
  error: ({ input }) => (input === undefined ? "is missing" : "must be a string"),
});

function wholeNumber(min: number, max: number): z.ZodNumber {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.number({ error }).refine((n) => Number.isInteger(n) && n >= min && n <= max, { error });
}

function oneOf<Word extends string>(first: Word, second: Word): z.ZodLiteral<Word> {
  return z.literal([first, second], { error: `must be "${first}" or "${second}"` });
}

const START_RULE = 'must be "anchor", "oldest" or a slot, which takes no quotes';

const fields = {
  name: text.regex(MODULE_NAME, MODULE_NAME_RULE),
  entry: text.regex(/\.([cm]?js|wasm)$/, "must name a .js, .mjs, .cjs or .wasm file"),
  reverts: oneOf("automatic", "manual").optional(),
  start: z
    .union([z.enum(["anchor", "oldest"]), z.int({ error: START_RULE }).min(0, START_RULE)], {
      error: START_RULE,
    })
    .default("anchor"),
  gaps: oneOf("wait", "skip").default("wait"),
  max_state_bytes: wholeNumber(0, Number.MAX_SAFE_INTEGER).default(64 * MIB),
  max_undo_bytes: wholeNumber(0, Number.MAX_SAFE_INTEGER).default(64 * MIB),
  call_timeout_ms: wholeNumber(1, MAX_TIMER_MS).default(10_000),
  max_memory_mb: wholeNumber(32, 65_536).default(256),
  max_failures: wholeNumber(1, 1000).default(5),
  config: z.record(z.string(), z.unknown(), { error: "must be a table" }).default({}),
};

function describeIssue(issue: z.core.$ZodIssue): string {
  if (issue.code !== "unrecognized_keys") return `${issue.path.join(".")} ${issue.message}`;
  const known = Object.keys(fields).join(", ");
  return `unknown key ${issue.keys.map((key) => JSON.stringify(key)).join(", ")} (known: ${known})`;
}

function parseToml(toml: string): unknown {
  try {
    return parse(toml, { integersAsBigInt: "asNeeded" });
  } catch (error) {
    throw new Error(findInvisibleCharacter(toml) ?? messageOf(error));
  }
}

/** The file error is kept as `cause`, so callers can tell a wrong path from invalid contents. */
async function sizeOfFile(what: string, path: string): Promise<number> {
  try {
    const stats = await stat(path);
    if (!stats.isFile())
      throw new Error(`${path} is ${stats.isDirectory() ? "a folder, " : ""}not a file`);
    await access(path, constants.R_OK);
    return stats.size;
  } catch (error) {
    throw new VerityError("NOT_FOUND", `cannot read ${what}: ${messageOf(error)}`);
  }
}

export async function readManifest(path: string): Promise<Manifest> {
  try {
    if ((await sizeOfFile("it", path)) > MAX_MANIFEST_BYTES)
      throw new Error(`it is larger than ${MAX_MANIFEST_BYTES} bytes`);
    const toml = new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
    const parsed = z.strictObject(fields).safeParse(parseToml(toml));
    if (!parsed.success) throw new Error(parsed.error.issues.map(describeIssue).join("; "));
    const entry = resolve(dirname(path), parsed.data.entry);
    await sizeOfFile("its entry", entry);
    return {
      name: parsed.data.name,
      entry,
      reverts: parsed.data.reverts ?? "automatic",
      isRevertsDefault: parsed.data.reverts === undefined,
      start: parsed.data.start,
      gaps: parsed.data.gaps,
      maxStateBytes: parsed.data.max_state_bytes,
      maxUndoBytes: parsed.data.max_undo_bytes,
      callTimeoutMs: parsed.data.call_timeout_ms,
      maxMemoryMb: parsed.data.max_memory_mb,
      maxFailures: parsed.data.max_failures,
      config: parsed.data.config,
    };
  } catch (error) {
    throw new VerityError("INVALID_MANIFEST", `${path}: ${messageOf(error)}`, { cause: error });
  }
}
