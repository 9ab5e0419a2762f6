import { type Command, Option } from "commander";
import type { Database, ExportOptions, ExportResult, MaintenanceOptions } from "../../../index.js";
import { present, VerityError } from "../../../shared/errors.js";
import { blockIdText, ID_HELP, resolveRangeEnd } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import { ancestorBelow, exportFixture } from "../export-fixture.js";
import { formatBytes, formatCount, type Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";
import { withProgressBar } from "../progress-bar.js";
import { writeOutput } from "../write-output.js";

interface ExportFlags extends DatabaseFlags {
  readonly from?: string;
  readonly to?: string;
  readonly out?: string;
  readonly fixture?: string;
  readonly withExpired?: boolean;
}

function describe(db: Database, { from, to, blocks, bytes }: ExportResult, out: string): string {
  const what = `${formatCount(blocks)} blocks of slots ${from} to ${to} (${formatBytes(bytes)})`;
  if (blocks > 0) return `Wrote ${what} to ${out}`;
  const head = db.status().head.slot;
  const why =
    from > head
      ? `the range starts at slot ${from}, and the head is at slot ${head}`
      : `slots ${from} to ${to} have no block to export`;
  return `Wrote 0 blocks, so ${out} is empty: ${why}`;
}

/** A `--to` on a side branch chooses that branch. */
async function rangeOf(db: Database, flags: ExportFlags): Promise<ExportOptions> {
  const [from, to] = await Promise.all(
    [flags.from, flags.to].map((id) => (id === undefined ? undefined : resolveRangeEnd(db, id))),
  );
  if (from && to && from.slot > to.slot) {
    const message = `--from must not be above --to, but they are slots ${from.slot} and ${to.slot}`;
    throw new VerityError("INVALID_ARGUMENT", message);
  }
  const tip = to?.header?.canonical === false ? to.header.root : undefined;
  if (from?.header && (await ancestorBelow(db, tip, from.slot + 1))?.root !== from.header.root) {
    const branch = tip
      ? "an ancestor of --to"
      : "a canonical block; give the tip of its branch as --to";
    throw new VerityError("NOT_FOUND", `${flags.from}, at slot ${from.slot}, is not ${branch}`);
  }
  return { from: from?.slot, to: to?.slot, tip };
}

async function exportTo(
  db: Database,
  flags: ExportFlags,
  progress: MaintenanceOptions,
): Promise<Report> {
  const { out, fixture, withExpired } = flags;
  const options = { ...progress, ...(await rangeOf(db, flags)), shared: true, withExpired };
  if (out !== undefined) {
    const result = await db.exportBlocks((chunks) => writeOutput(out, chunks), options);
    return { json: { ...result, out }, text: describe(db, result, out), out };
  }
  const result = await exportFixture(db, present(fixture, "the folder"), options);
  const { genesis, blocks, checkpointState } = result.files;
  const start = checkpointState ? `, and the state that they build on to ${checkpointState}` : "";
  return {
    json: result,
    text: `${describe(db, result, blocks)}\nWrote the genesis to ${genesis}${start}`,
  };
}

async function runExport(flags: ExportFlags): Promise<Report> {
  if (flags.out === undefined && flags.fixture === undefined)
    throw new VerityError("INVALID_ARGUMENT", "give --out FILE or --fixture DIR");
  if (flags.fixture === "-")
    throw new VerityError(
      "INVALID_ARGUMENT",
      "a fixture is a folder; for standard output, use --out -",
    );
  return withProgressBar((progress) => withReader(flags, (db) => exportTo(db, flags, progress)));
}

export function addExport(program: Command): void {
  const command = defineCommand(program, {
    usage: "export",
    summary: "write the blocks of one branch as a response that import reads",
    example: "export --datadir ./data --from 1 --to finalized --out blocks.ssz_snappy",
  });
  withDatabaseFlags(command)
    .option("--from <ID>", "the first slot (default: the first with all proofs held)", blockIdText)
    .option(
      "--to <ID>",
      `the last, included, on any branch (default: head); ID is ${ID_HELP}`,
      blockIdText,
    )
    .addOption(
      new Option(
        "--with-expired",
        "also write blocks whose proofs have expired, for a node that has them in a gap",
      ).conflicts("fixture"),
    )
    .option("--out <FILE>", "the file to write, whole or not at all; - for standard output")
    .addOption(
      new Option(
        "--fixture <DIR>",
        "write a new folder with the blocks, config.yaml and any state that they build on",
      ).conflicts("out"),
    )
    .action(asAction(runExport));
}
