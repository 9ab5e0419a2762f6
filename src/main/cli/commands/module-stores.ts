import { createInterface } from "node:readline/promises";
import { type Command, Option } from "commander";
import {
  type BlockRef,
  type ModuleStores,
  type ModuleView,
  openModuleStores,
  type Rewind,
  type StoredModule,
} from "../../../index.js";
import { formatRanges } from "../../../shared/display/names.js";
import { hasCode, messageOf, VerityError } from "../../../shared/errors.js";
import {
  showValue,
  textOf,
  VALUE_FORMATS,
  type ValueFormat,
} from "../../../shared/modules/store/display-value.js";
import { blockIdText, ID_HELP, resolveRangeEnd } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import {
  formatBlock,
  formatBytes,
  formatCount,
  printStderr,
  type Report,
  stderrLogger,
} from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";
import { writeOutput } from "../write-output.js";
import { DUMP_FORMATS, type DumpFlags, dumpOf } from "./module-dump.js";

type ConfirmFlags = DatabaseFlags & { readonly yes?: true };

/** The chain is opened only to check `--genesis`, so these commands work on a refused datadir. */
async function storesOf(flags: DatabaseFlags): Promise<ModuleStores> {
  if (flags.genesis !== undefined) await withReader(flags, async () => {});
  return openModuleStores(flags.datadir);
}

/** For `catch`: adds what to do to a `DATABASE_LOCKED`. The library's messages cannot name flags. */
export const adviseIfLocked =
  (advice: string) =>
  (error: unknown): never => {
    if (!hasCode(error, "DATABASE_LOCKED")) throw error;
    throw new VerityError("DATABASE_LOCKED", `${messageOf(error)}. ${advice}`);
  };

const adviseToUnload = adviseIfLocked(
  "If a node runs the module, move it out of the node's --module folder, and send the node SIGHUP",
);

async function inView<T>(
  name: string,
  flags: DatabaseFlags,
  read: (view: ModuleView) => Promise<T>,
): Promise<T> {
  const view = await (await storesOf(flags)).openView(name);
  const { error } = view.status;
  if (error) stderrLogger.warn(`module ${name} is parked, so its store may be stale: ${error}`);
  return read(view).finally(view.close);
}

function describe({
  name,
  cursor,
  skippedRanges,
  usedBytes,
  fileBytes,
  error,
}: StoredModule): string {
  const place = cursor && `at slot ${cursor.slot}`;
  const used = usedBytes !== undefined && `${formatBytes(usedBytes)} of state`;
  const gap = skippedRanges && `without slots ${formatRanges(skippedRanges)}`;
  const facts = [
    place,
    gap,
    used,
    `${formatBytes(fileBytes)} on disk`,
    error && `failed: ${error}`,
  ];
  return `${name}: ${facts.filter(Boolean).join(", ")}`;
}

async function list(flags: DatabaseFlags): Promise<Report> {
  const modules = await (await storesOf(flags)).listStores();
  return { json: modules, text: modules.map(describe).join("\n") || "No module has a store here." };
}

async function keys(name: string, prefix = "", flags: DatabaseFlags): Promise<Report> {
  const found = await inView(name, flags, (view) => view.listKeys(prefix));
  return { json: found, text: found.join("\n") };
}

async function get(
  name: string,
  key: string,
  flags: DatabaseFlags & { readonly as: ValueFormat },
): Promise<Report> {
  const bytes = await inView(name, flags, (view) => view.get(key));
  const quoted = JSON.stringify(key);
  if (bytes === undefined) throw new VerityError("NOT_FOUND", `${name} has no key ${quoted}`);
  const shown = showValue(key, bytes, flags.as);
  return { json: shown.value, text: textOf(shown) };
}

function dump(
  name: string,
  prefix = "",
  flags: DatabaseFlags & DumpFlags & { readonly out: string },
): Promise<void> {
  return inView(name, flags, async (view) => {
    await writeOutput(flags.out, dumpOf(view, prefix, flags));
    if (prefix && (await view.listKeys(prefix, { limit: 1 })).length === 0)
      stderrLogger.warn(`no key starts with ${JSON.stringify(prefix)}`);
  });
}

async function backup(name: string, file: string, flags: DatabaseFlags): Promise<Report> {
  await (await storesOf(flags)).backup(name, file);
  return { json: { name, file }, text: `Copied the store of ${name} to ${file}` };
}

async function compact(name: string, flags: DatabaseFlags): Promise<Report> {
  const sizes = await (await storesOf(flags)).compact(name).catch(adviseToUnload);
  const change = `from ${formatBytes(sizes.beforeBytes)} to ${formatBytes(sizes.afterBytes)}`;
  return { json: { name, ...sizes }, text: `Compacted the store of ${name} ${change}` };
}

/** Asks only on a terminal, and unless `--yes` was given. */
async function confirm(question: string, { yes }: ConfirmFlags): Promise<void> {
  if (yes || !process.stdin.isTTY) return;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${question} [y/N] `).catch(() => "");
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new VerityError("ABORTED", "nothing was deleted");
}

async function purge(name: string, flags: ConfirmFlags): Promise<Report> {
  const stores = await storesOf(flags);
  await confirm(`Delete the store of ${name} for good?`, flags);
  await stores.purge(name).catch(adviseToUnload);
  return { json: { name, purged: true }, text: `Deleted the store of ${name}` };
}

/** A slot needs no chain, so a store can be rewound in a datadir that is refused. */
async function rewindTarget(flags: DatabaseFlags, id: string): Promise<number | BlockRef> {
  if (/^\d+$/.test(id)) return Math.min(Number(id), Number.MAX_SAFE_INTEGER);
  const { slot, header } = await withReader(flags, (db) => resolveRangeEnd(db, id));
  return header ? { slot, root: header.root } : slot;
}

async function rewind(
  name: string,
  flags: ConfirmFlags & { readonly to: string },
): Promise<Report> {
  const stores = await storesOf(flags);
  const target = await rewindTarget(flags, flags.to);
  const ask = async ({ from, to, blocks, keys }: Rewind): Promise<void> => {
    const what = `what ${name} wrote after slot ${to.slot}, up to slot ${from.slot}`;
    printStderr(
      `This discards ${what}. Blocks: ${formatCount(blocks)}. Keys that change: ${formatCount(keys)}.`,
    );
    await confirm("Go on?", flags);
  };
  const result = await stores.rewind(name, target, { confirm: ask }).catch(adviseToUnload);
  const text =
    result.blocks > 0
      ? `Rewound ${name} to ${formatBlock(result.to)}. It goes on from there when it is next loaded.`
      : `${name} is at slot ${result.to.slot}, so there is nothing to discard.`;
  return { json: { name, ...result }, text };
}

export function addModuleStoreCommands(group: Command): void {
  const define = (usage: string, summary: string, example: string): Command =>
    withDatabaseFlags(
      defineCommand(group, { usage, summary, example: `module ${example} --datadir ./data` }),
    );
  const valueFormat = (): Option =>
    new Option("--as <FORMAT>", "how to print a value").choices(VALUE_FORMATS).default("auto");
  define("list", "list the stores, with their cursors and errors", "list").action(asAction(list));
  define("keys <NAME> [PREFIX]", "list a module's keys", "keys participation votes/").action(
    asAction(keys),
  );
  define("get <NAME> <KEY>", "print one value", "get participation blocks")
    .addOption(valueFormat())
    .action(asAction(get));
  const rowFormat = new Option(
    "--format <FORMAT>",
    "JSON lines, or CSV with a column for each field",
  );
  define("dump <NAME> [PREFIX]", "stream keys and values", "dump participation votes/ --format csv")
    .addOption(rowFormat.choices(DUMP_FORMATS).default("jsonl"))
    .addOption(valueFormat())
    .option("--out <FILE>", "where to write; - is standard output", "-")
    .action(dump);
  define("backup <NAME> <FILE>", "copy a store to a new file", "backup participation p.mdb").action(
    asAction(backup),
  );
  define("compact <NAME>", "shrink a store that is not in use", "compact participation").action(
    asAction(compact),
  );
  define(
    "rewind <NAME>",
    "take a module that is not loaded back to an earlier block",
    "rewind participation --to 1200",
  )
    .requiredOption("--to <ID>", `the last block to keep; ID is ${ID_HELP}`, blockIdText)
    .option("--yes", "do not ask first on a terminal")
    .action(asAction(rewind));
  define("purge <NAME>", "delete a store that is not in use", "purge participation")
    .option("--yes", "do not ask first on a terminal")
    .action(asAction(purge));
}
