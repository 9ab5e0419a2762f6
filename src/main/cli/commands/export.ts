import type { Command } from "commander";
import { VerityError } from "../../../shared/errors.js";
import { type DatabaseFlags, reading, withDatabaseFlags } from "../database.js";
import { defineCommand, reporting, wholeNumber } from "../define.js";
import { formatBytes, formatCount, type Report } from "../output.js";
import { save } from "../save.js";
import { watched } from "../watched.js";

interface ExportFlags extends DatabaseFlags {
  readonly from?: number;
  readonly to?: number;
  readonly out: string;
}

async function exportRange(flags: ExportFlags): Promise<Report> {
  const { out } = flags;
  if (flags.to !== undefined && (flags.from ?? 0) > flags.to)
    throw new VerityError("INVALID_ARGUMENT", "--from must not be above --to");
  const result = await watched((options) =>
    reading(flags, (db) =>
      db.exportBlocks((chunks) => save(out, chunks), {
        ...options,
        from: flags.from,
        to: flags.to,
      }),
    ),
  );
  const { from, to, blocks, bytes } = result;
  const what = `${formatCount(blocks)} blocks of slots ${from} to ${to} (${formatBytes(bytes)})`;
  return { json: { ...result, out }, text: `Wrote ${what} to ${out}`, out };
}

export function addExport(program: Command): void {
  const command = defineCommand(program, {
    usage: "export",
    summary: "write canonical blocks as a response that import reads",
    example: "export --datadir ./data --from 1 --to 100 --out blocks.ssz_snappy",
  });
  withDatabaseFlags(command)
    .option(
      "--from <SLOT>",
      "the first slot (default: the first with all proofs held)",
      wholeNumber,
    )
    .option("--to <SLOT>", "the last slot, included (default: the head's)", wholeNumber)
    .requiredOption("--out <FILE>", "the file to write, whole or not at all; - for standard output")
    .action(reporting(exportRange));
}
