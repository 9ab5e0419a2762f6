import type { Command } from "commander";
import {
  exportWatermarks,
  parseWatermarks,
  readGenesis,
  type Watermark,
  type WatermarkExport,
} from "../../../index.js";
import { ignore } from "../../../shared/async.js";
import { MIB } from "../../../shared/constants.js";
import { asVerityError, VerityError } from "../../../shared/errors.js";
import { readFileLimited } from "../../files/read-limited.js";
import { isStreamPath } from "../../files/write-whole.js";
import { type DatabaseFlags, retrying, withDatabaseFlags, writing } from "../database.js";
import { defineCommand, reporting } from "../define.js";
import type { Report } from "../output.js";
import { isStandardOutput, save } from "../save.js";

/** Both keys of a full registry take under 1 MiB. */
const MAX_FILE_BYTES = 4 * MIB;

/** With `export` typed for `import`, the file may be the only record of what the keys have signed. */
async function requireNoneLost(file: string, marks: readonly Watermark[]): Promise<void> {
  if (isStandardOutput(file) || (await isStreamPath(file))) return;
  const keyOf = ({ validator, role }: Watermark): string => `validator ${validator} (${role})`;
  const slots = new Map(marks.map((mark) => [keyOf(mark), mark.slot]));
  const earlier = await readExport(file).catch(ignore);
  const lost = earlier?.watermarks.find((mark) => mark.slot > (slots.get(keyOf(mark)) ?? -1));
  if (!lost) return;
  const message = `${file} holds a later watermark for ${keyOf(lost)} than this datadir; import it first, or choose another file`;
  throw new VerityError("OUTPUT_FAILED", message);
}

async function exportMarks(file: string, { datadir, genesis }: DatabaseFlags): Promise<Report> {
  const chain = genesis === undefined ? undefined : await readGenesis(genesis);
  const exported = await retrying(() => exportWatermarks(datadir, chain));
  const marks = exported.watermarks;
  await requireNoneLost(file, marks);
  await save(file, `${JSON.stringify(exported, undefined, 2)}\n`);
  return {
    json: { watermarks: marks.length, out: file },
    text: `Wrote the watermarks to ${file}: ${marks.length} in all`,
    out: file,
  };
}

async function readExport(file: string): Promise<WatermarkExport> {
  const bytes = await readFileLimited(file, MAX_FILE_BYTES, "INVALID_WATERMARKS");
  try {
    return parseWatermarks(JSON.parse(new TextDecoder().decode(bytes)));
  } catch (error) {
    throw asVerityError(error, "INVALID_WATERMARKS", `${file} is not JSON in UTF-8`);
  }
}

async function importMarks(file: string, flags: DatabaseFlags): Promise<Report> {
  const exported = await readExport(file);
  const raised = await writing(flags, (db) => db.signing.import(exported));
  const watermarks = exported.watermarks.length;
  return {
    json: { watermarks, raised },
    text: `Raised ${raised} of ${watermarks} watermarks; none was lowered.`,
  };
}

export function addWatermarks(program: Command): void {
  const group = program
    .command("watermarks")
    .description("move signing watermarks between datadirs")
    .addHelpText("after", "\nExample:\n  verity-db watermarks export --datadir ./data marks.json");
  const commands = [
    ["export", "write them to a JSON file, even from a datadir that is refused", exportMarks],
    ["import", "raise each to the one in an exported file, lowering none", importMarks],
  ] as const;
  for (const [name, summary, run] of commands) {
    const example = `watermarks ${name} --datadir ./data marks.json`;
    const command = defineCommand(group, { usage: `${name} <FILE>`, summary, example });
    withDatabaseFlags(command).action(reporting(run));
  }
}
