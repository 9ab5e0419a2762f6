import type { Command } from "commander";
import { type Database, type ImportProgress, VerityError } from "../../../index.js";
import { formatRanges } from "../../../shared/display/names.js";
import { asVerityError, hasCode } from "../../../shared/errors.js";
import {
  listResponses,
  type ResponseInput,
  STANDARD_INPUT,
} from "../../../shared/files/list-responses.js";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import {
  CommandError,
  formatBlock,
  formatBytes,
  formatCount,
  printStderr,
  type Report,
} from "../format-report.js";
import { type FileFailure, importFiles } from "../import-files.js";
import { withInterrupt } from "../interrupt.js";
import { awaitModules, loadModules, type ModuleFlags, withModuleFlag } from "../load-modules.js";
import {
  type DatabaseFlags,
  withDatabaseFlags,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";
import { ProgressBar, showProgress } from "../progress-bar.js";
import { tuneForShortRun } from "../short-run.js";

interface ImportFlags extends DatabaseFlags, ModuleFlags {
  readonly workers?: number;
  readonly verifier: string;
  readonly json?: boolean;
}

interface Outcome {
  readonly total: ImportProgress;
  readonly seconds: number;
  readonly failure?: FileFailure;
}

const WHAT_FILES_HOLD =
  "A file must hold a BlocksByRange response or one SSZ SignedBlock, plain or as gossip.";

function formatRates(
  { imported, backfilled, known, expired, bytes }: ImportProgress,
  seconds: number,
): string {
  const blocks = imported + backfilled + known + expired;
  return `${formatCount(blocks / seconds)} blocks/s | ${(bytes / 1e6 / seconds).toFixed(1)} MB/s`;
}

async function importAll(
  db: Database,
  inputs: readonly ResponseInput[],
  signal: AbortSignal,
): Promise<Outcome> {
  const totalBytes = inputs.reduce((bytes, { sizeBytes }) => bytes + (sizeBytes ?? Number.NaN), 0);
  const bar = new ProgressBar(totalBytes || undefined);
  const onProgress = (soFar: ImportProgress): void =>
    bar.update(soFar.bytes, `slot ${soFar.last?.slot} | ${formatRates(soFar, bar.elapsedSeconds)}`);
  try {
    const { head: _, failure, ...total } = await importFiles(db, inputs, { signal, onProgress });
    return { total, seconds: bar.elapsedSeconds, failure };
  } finally {
    bar.stop();
  }
}

async function computeStates(db: Database, signal: AbortSignal): Promise<void> {
  const { statesDue } = db.getHistory();
  if (!statesDue) return;
  printStderr(`Computing the states of slots ${formatRanges([statesDue])}.`);
  await showProgress((onProgress) => db.computeStates({ signal, onProgress })).catch(
    (error: unknown) => {
      if (!hasCode(error, "ABORTED")) throw error;
      const message =
        "interrupted. The blocks are kept, and the next import or follow computes the rest of their states";
      throw new VerityError("ABORTED", message);
    },
  );
}

function describeFailure(
  { code, message, file, byteOffset, slot }: FileFailure,
  lastSlot?: number,
): string {
  const name = file === STANDARD_INPUT ? "standard input" : file;
  const after = lastSlot === undefined ? "" : `, after slot ${lastSlot}`;
  const place = `${name}, byte offset ${byteOffset}${slot === undefined ? after : `, slot ${slot}`}`;
  if (code === "ABORTED") return `interrupted at ${place}. Run the same command to resume.`;
  const mayBeAnotherKind = code === "DECODE_ERROR" && byteOffset === 0 && slot === undefined;
  return `${place}: ${message}.${mayBeAnotherKind ? ` ${WHAT_FILES_HOLD}` : ""}`;
}

function report(db: Database, { total, seconds, failure }: Outcome, verified: boolean): Report {
  const { head, justified, finalized } = db.status();
  const { last, ...counts } = total;
  const json = { ...counts, seconds, verified, head, justified, finalized };
  const others = {
    backfilled: total.backfilled,
    "already stored": total.known,
    "passed over (too old to keep, or on a branch without the checkpoint)": total.expired,
  };
  const extras = Object.entries(others).map(([name, count]) =>
    count > 0 ? `, ${formatCount(count)} ${name}` : "",
  );
  const blocks = `${formatCount(total.imported)} new blocks${extras.join("")}`;
  const headLine = `Head: ${formatBlock(head)}`;
  if (failure) {
    const { code, message: _, ...details } = failure;
    throw new CommandError(
      code,
      `${describeFailure(failure, last?.slot)} Kept ${blocks}. ${headLine}`,
      details,
      json,
    );
  }
  const speed = `${formatBytes(total.bytes)} in ${seconds.toFixed(1)} s (${formatRates(total, seconds)})`;
  return { json, text: `Imported ${blocks}: ${speed}\n${headLine}` };
}

async function importPaths(paths: string[], flags: ImportFlags): Promise<Report> {
  const { workers, verifier } = flags;
  const inputs = listResponses(paths);
  tuneForShortRun(verifier);
  return withInterrupt((signal) =>
    withWriter(
      flags,
      async (db) => {
        if (verifier === "none")
          printStderr("No verifier: proofs are stored without being verified.");
        // After an import that has failed, a module still skips nothing.
        const endExpectation = db.expectBackfill();
        const refused = await loadModules(db, flags);
        const outcome = await importAll(db, inputs, signal);
        if (!signal.aborted) await computeStates(db, signal);
        const imported = report(db, outcome, verifier !== "none");
        endExpectation();
        const [failure] = [...refused, ...(await awaitModules(db, signal))];
        if (failure === undefined) return imported;
        const { code, message } = asVerityError(failure, "MODULE_FAILED", "a module failed");
        // The reason has been logged already.
        const text = `a module failed, but the import did not.\n${imported.text}`;
        throw new CommandError(code, flags.json ? message : text, {}, Object(imported.json));
      },
      { workers, verifier },
    ),
  );
}

export function addImport(program: Command): void {
  const command = defineCommand(program, {
    usage: "import <PATH...>",
    summary: "import responses or SSZ blocks: files, folders of them, or - for standard input",
    example: "import --datadir ./data chain/ranges",
  });
  withModuleFlag(withKeepProofsFlag(withDatabaseFlags(command)))
    .option("--workers <N>", "worker threads; 0 runs everything on one thread", wholeNumber)
    .option("--verifier <MODULE>", "check proofs with this module's verify function", "none")
    .action(asAction(importPaths));
}
