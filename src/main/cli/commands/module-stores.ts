import { createInterface } from "node:readline/promises";
import { type Command, Option } from "commander";
import { type ModuleStores, openModuleStores, type StoredModule } from "../../../index.js";
import { asBuffer, toHex } from "../../../shared/bytes.js";
import { asVerityError, VerityError } from "../../../shared/errors.js";
import { type DatabaseFlags, reading, withDatabaseFlags } from "../database.js";
import { defineCommand, reporting } from "../define.js";
import { formatBytes, type Report } from "../output.js";

const VALUE_FORMATS = {
  hex: toHex,
  text: (bytes: Uint8Array): string => new TextDecoder("utf-8", { fatal: true }).decode(bytes),
  uint64: (bytes: Uint8Array): string => {
    if (bytes.length !== 8) throw new Error(`it has ${bytes.length} bytes`);
    return String(asBuffer(bytes).readBigUInt64LE());
  },
};

/** The chain is opened only to check `--genesis`, so these commands work on a refused datadir. */
async function storesOf(flags: DatabaseFlags): Promise<ModuleStores> {
  if (flags.genesis !== undefined) await reading(flags, async () => {});
  return openModuleStores(flags.datadir);
}

function describe({ name, cursor, usedBytes, fileBytes, error }: StoredModule): string {
  const place = cursor && `at slot ${cursor.slot}`;
  const used = usedBytes !== undefined && `${formatBytes(usedBytes)} of state`;
  const facts = [place, used, `${formatBytes(fileBytes)} on disk`, error && `failed: ${error}`];
  return `${name}: ${facts.filter(Boolean).join(", ")}`;
}

async function list(flags: DatabaseFlags): Promise<Report> {
  const modules = await (await storesOf(flags)).list();
  return { json: modules, text: modules.map(describe).join("\n") || "No module has a store here." };
}

async function keys(name: string, prefix = "", flags: DatabaseFlags): Promise<Report> {
  const found = await (await storesOf(flags)).keys(name, prefix);
  return { json: found, text: found.join("\n") };
}

async function get(
  name: string,
  key: string,
  flags: DatabaseFlags & { readonly as: keyof typeof VALUE_FORMATS },
): Promise<Report> {
  const bytes = await (await storesOf(flags)).get(name, key);
  const quoted = JSON.stringify(key);
  if (bytes === undefined) throw new VerityError("NOT_FOUND", `${name} has no key ${quoted}`);
  try {
    const text = VALUE_FORMATS[flags.as](bytes);
    return { json: text, text };
  } catch (error) {
    throw asVerityError(error, "DECODE_ERROR", `the value of ${quoted} is not ${flags.as}`);
  }
}

async function backup(name: string, file: string, flags: DatabaseFlags): Promise<Report> {
  await (await storesOf(flags)).backup(name, file);
  return { json: { name, file }, text: `Copied the store of ${name} to ${file}` };
}

async function compact(name: string, flags: DatabaseFlags): Promise<Report> {
  const sizes = await (await storesOf(flags)).compact(name);
  const change = `from ${formatBytes(sizes.beforeBytes)} to ${formatBytes(sizes.afterBytes)}`;
  return { json: { name, ...sizes }, text: `Compacted the store of ${name} ${change}` };
}

async function confirm(question: string): Promise<void> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${question} [y/N] `).catch(() => "");
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new VerityError("ABORTED", "nothing was deleted");
}

async function purge(
  name: string,
  flags: DatabaseFlags & { readonly yes?: true },
): Promise<Report> {
  const stores = await storesOf(flags);
  if (process.stdin.isTTY && !flags.yes) await confirm(`Delete ${stores.pathOf(name)} for good?`);
  await stores.purge(name);
  return { json: { name, purged: true }, text: `Deleted the store of ${name}` };
}

export function addModuleStoreCommands(group: Command): void {
  const define = (usage: string, summary: string, example: string): Command =>
    withDatabaseFlags(
      defineCommand(group, { usage, summary, example: `module ${example} --datadir ./data` }),
    );
  const format = new Option("--as <FORMAT>", "how to print the value");
  define("list", "list the stores, with their cursors and errors", "list").action(reporting(list));
  define("keys <NAME> [PREFIX]", "list a module's keys", "keys participation votes/").action(
    reporting(keys),
  );
  define("get <NAME> <KEY>", "print one value", "get participation blocks --as uint64")
    .addOption(format.choices(Object.keys(VALUE_FORMATS)).default("hex"))
    .action(reporting(get));
  define("backup <NAME> <FILE>", "copy a store to a new file", "backup participation p.mdb").action(
    reporting(backup),
  );
  define("compact <NAME>", "shrink a store that is not in use", "compact participation").action(
    reporting(compact),
  );
  define("purge <NAME>", "delete a store that is not in use", "purge participation")
    .option("--yes", "do not ask first on a terminal")
    .action(reporting(purge));
}
