import { lstat } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import type { Command } from "commander";
import {
  exportWatermarks,
  hasWriter,
  parseWatermarks,
  readGenesis,
  type Watermark,
  type WatermarkExport,
} from "../../../index.js";
import { MIB } from "../../../shared/constants.js";
import { hasCode, messageOf, VerityError } from "../../../shared/errors.js";
import { readJsonFile } from "../../../shared/files/read-file.js";
import { isStreamPath } from "../../../shared/files/write-output-file.js";
import { asAction, defineCommand } from "../define-command.js";
import { type Report, stderrLogger } from "../format-report.js";
import {
  type DatabaseFlags,
  retryIfChanged,
  withDatabaseFlags,
  withWriter,
} from "../open-database.js";
import { isStandardOutput, writeOutput } from "../write-output.js";

/** A full registry, and as many other keys, take about 3 MiB. */
const MAX_FILE_BYTES = 4 * MIB;

type Entry = Watermark | NonNullable<WatermarkExport["otherKeys"]>[number];

const entriesOf = ({ watermarks, otherKeys = [] }: WatermarkExport): Entry[] => [
  ...watermarks,
  ...otherKeys,
];

const placeOf = (entry: Entry): string =>
  "role" in entry ? `validator ${entry.validator} (${entry.role})` : `key ${entry.publicKey}`;

const readJson = (file: string): Promise<unknown> =>
  readJsonFile(file, MAX_FILE_BYTES, "INVALID_WATERMARKS");

/** The first entry of `earlier` that `later` does not cover, matched as an import would match it. */
function findLost(earlier: WatermarkExport, later: WatermarkExport): Entry | undefined {
  const slots = new Map<string | undefined, number>();
  for (const entry of entriesOf(later))
    slots.set(entry.publicKey, entry.slot).set(placeOf(entry), entry.slot);
  return entriesOf(earlier).find(
    (entry) => entry.slot > (slots.get(entry.publicKey ?? placeOf(entry)) ?? -1),
  );
}

/** Refuses to overwrite what may be the only record of signed slots, as after a mistyped `import`. */
async function requireReplaceable(file: string, exported: WatermarkExport): Promise<void> {
  if (isStandardOutput(file) || (await isStreamPath(file))) return;
  try {
    await lstat(file);
    const json = await readJson(file);
    const earlier = parseWatermarks(json);
    if (!isDeepStrictEqual(earlier, json)) throw new Error("it has been edited");
    const lost = findLost(earlier, exported);
    if (lost)
      throw new Error(`this datadir lacks its watermark for ${placeOf(lost)}; import it first`);
  } catch (error) {
    if (hasCode(error, "ENOENT")) return;
    const message = `${file} was left as it is, since it is not known to be an older export: ${messageOf(error)}. Choose another file`;
    throw new VerityError("OUTPUT_FAILED", message);
  }
}

function warnIfKeyless({ watermarks }: WatermarkExport, consequence: string): void {
  const count = watermarks.filter(({ publicKey }) => !publicKey).length;
  if (count > 0) stderrLogger.warn(`no public key for ${count} of the watermarks: ${consequence}`);
}

async function exportMarks(file: string, { datadir, genesis }: DatabaseFlags): Promise<Report> {
  const chain = genesis === undefined ? undefined : await readGenesis(genesis);
  // The lock cannot be tried on a read-only disk, where no writer runs either.
  const isRunning = await hasWriter(datadir).catch(() => false);
  const onLogDamage = ({ message }: VerityError): void =>
    stderrLogger.warn(
      `the file may lack the newest watermarks, since the log is damaged: ${message}`,
    );
  const exported = await retryIfChanged(() => exportWatermarks(datadir, chain, { onLogDamage }));
  await requireReplaceable(file, exported);
  await writeOutput(file, `${JSON.stringify(exported, undefined, 2)}\n`);
  warnIfKeyless(exported, "if the datadir is damaged, --genesis supplies the keys");
  const watermarks = entriesOf(exported).length;
  if (isRunning)
    stderrLogger.warn(
      `a node is running on ${datadir} and may sign more; stop it, and export again`,
    );
  if (watermarks === 0)
    stderrLogger.warn(
      `the file protects no key, since none has signed in ${datadir}; check --datadir`,
    );
  return {
    json: { watermarks, out: file },
    text: `Wrote the watermarks to ${file}: ${watermarks} in all`,
    out: file,
  };
}

async function importMarks(file: string, flags: DatabaseFlags): Promise<Report> {
  const exported = parseWatermarks(await readJson(file));
  const raised = await withWriter(flags, (db) => db.signing.import(exported));
  warnIfKeyless(exported, "they went by index, which is right only in the same registry");
  const watermarks = entriesOf(exported).length;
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
    withDatabaseFlags(command).action(asAction(run));
  }
}
