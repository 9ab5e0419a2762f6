import type { Command } from "commander";
import type { Database, ExportResult, MaintenanceOptions } from "../../../index.js";
import { VerityError } from "../../../shared/errors.js";
import { blockIdText, ID_HELP, resolveSlot } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatBytes, formatCount, type Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";
import { withProgressBar } from "../progress-bar.js";
import { writeOutput } from "../write-output.js";

interface ExportFlags extends DatabaseFlags {
  readonly from?: string;
  readonly to?: string;
  readonly out: string;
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

async function exportRange(
  db: Database,
  flags: ExportFlags,
  options: MaintenanceOptions,
): Promise<Report> {
  const { out } = flags;
  const [from, to] = await Promise.all(
    [flags.from, flags.to].map((id) =>
      id === undefined ? undefined : resolveSlot(db, id, "canonical"),
    ),
  );
  if (to !== undefined && (from ?? 0) > to) {
    const message = `--from must not be above --to, but they are slots ${from} and ${to}`;
    throw new VerityError("INVALID_ARGUMENT", message);
  }
  const result = await db.exportBlocks((chunks) => writeOutput(out, chunks), {
    ...options,
    from,
    to,
  });
  return { json: { ...result, out }, text: describe(db, result, out), out };
}

export function addExport(program: Command): void {
  const command = defineCommand(program, {
    usage: "export",
    summary: "write canonical blocks as a response that import reads",
    example: "export --datadir ./data --from 1 --to finalized --out blocks.ssz_snappy",
  });
  withDatabaseFlags(command)
    .option("--from <ID>", "the first slot (default: the first with all proofs held)", blockIdText)
    .option("--to <ID>", `the last, included (default: head); ID is ${ID_HELP}`, blockIdText)
    .requiredOption("--out <FILE>", "the file to write, whole or not at all; - for standard output")
    .action(
      asAction((flags: ExportFlags) =>
        withProgressBar((options) => withReader(flags, (db) => exportRange(db, flags, options))),
      ),
    );
}
