import { readFile, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { parse } from "smol-toml";
import { z } from "zod";
import { MAX_TIMER_MS, MIB } from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { MODULE_NAME, MODULE_NAME_RULE } from "../../shared/module-store/paths.js";
import type { Manifest } from "../../shared/modules/messages.js";

const MAX_MANIFEST_BYTES = MIB;

const text = z.string({
  error: ({ input }) => (input === undefined ? "is missing" : "must be a string"),
});

function wholeNumber(min: number, max: number): z.ZodNumber {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.number({ error }).refine((n) => Number.isInteger(n) && n >= min && n <= max, { error });
}

const fields = {
  name: text.regex(MODULE_NAME, MODULE_NAME_RULE),
  entry: text.regex(/\.([cm]?js|wasm)$/, "must name a .js, .mjs, .cjs or .wasm file"),
  max_state_bytes: wholeNumber(0, Number.MAX_SAFE_INTEGER).default(64 * MIB),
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

async function requireFile(path: string, maxBytes = Number.POSITIVE_INFINITY): Promise<void> {
  const stats = await stat(path);
  if (!stats.isFile()) throw new Error(`${path} is not a file`);
  if (stats.size > maxBytes) throw new Error(`it is larger than ${maxBytes} bytes`);
}

export async function readManifest(path: string): Promise<Manifest> {
  try {
    await requireFile(path, MAX_MANIFEST_BYTES);
    const toml = new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
    const parsed = z.strictObject(fields).safeParse(parse(toml, { integersAsBigInt: "asNeeded" }));
    if (!parsed.success) throw new Error(parsed.error.issues.map(describeIssue).join("; "));
    const entry = resolve(dirname(path), parsed.data.entry);
    await requireFile(entry).catch((error: unknown) => {
      throw new Error(`cannot read its entry: ${messageOf(error)}`);
    });
    return {
      name: parsed.data.name,
      entry,
      maxStateBytes: parsed.data.max_state_bytes,
      callTimeoutMs: parsed.data.call_timeout_ms,
      maxMemoryMb: parsed.data.max_memory_mb,
      maxFailures: parsed.data.max_failures,
      config: parsed.data.config,
    };
  } catch (error) {
    throw new VerityError("INVALID_MANIFEST", `${path}: ${messageOf(error)}`, { cause: error });
  }
}
