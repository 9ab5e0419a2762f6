import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { hasCode, isDatabaseError, messageOf, VerityError } from "../../shared/errors.js";
import { addBackup } from "./commands/backup.js";
import { addConformance } from "./commands/conformance.js";
import { addExport } from "./commands/export.js";
import { addGenerate } from "./commands/generate.js";
import { addImport } from "./commands/import.js";
import { addInit } from "./commands/init.js";
import { addInspect } from "./commands/inspect.js";
import { addModule } from "./commands/module.js";
import { addReclaim } from "./commands/reclaim.js";
import { addServe } from "./commands/serve.js";
import { addStatus } from "./commands/status.js";
import { addTree } from "./commands/tree.js";
import { addVerify } from "./commands/verify.js";
import { addWatermarks } from "./commands/watermarks.js";
import { CommandError, note } from "./output.js";

const EXIT = { done: 0, rejected: 1, usage: 2, database: 3 } as const;

const COMMANDS = [
  addInit,
  addImport,
  addStatus,
  addInspect,
  addTree,
  addExport,
  addVerify,
  addReclaim,
  addBackup,
  addServe,
  addWatermarks,
  addModule,
  addGenerate,
  addConformance,
];

export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)("verity-db/package.json");
  const program = new Command("verity-db")
    .description(description)
    .version(version)
    .exitOverride()
    .showHelpAfterError("Options follow the command. Add --help for them and an example.")
    .addHelpText("after", "\nExample:\n  verity-db import --datadir ./data chain/ranges");
  for (const add of COMMANDS) add(program);
  return program;
}

/** What a person should try next. The library's messages cannot name commands. */
const ADVICE: Readonly<Record<string, string>> = {
  DATABASE_NOT_FOUND: "Check --datadir, or create a database with `verity-db init`.",
  UNKNOWN_PARENT_BLOCK: "Import the earlier blocks first, and check that they are of this chain.",
};

function exitStatusOf(error: unknown): number {
  if (error instanceof CommanderError || hasCode(error, "INVALID_ARGUMENT")) return EXIT.usage;
  return isDatabaseError(error) ? EXIT.database : EXIT.rejected;
}

function describe(error: unknown): { code: string; message: string } {
  if (error instanceof VerityError || error instanceof CommandError)
    return { code: error.code, message: error.message };
  if (error instanceof CommanderError)
    return { code: "INVALID_ARGUMENT", message: error.message.replace(/^error: /, "") };
  const isFromSystem = error instanceof Error && "syscall" in error;
  return { code: isFromSystem ? "FILE_ERROR" : "INTERNAL_ERROR", message: messageOf(error) };
}

/** Runs a command line, and returns its exit status. */
export async function run(args: readonly string[]): Promise<number> {
  try {
    await createProgram().parseAsync(args, { from: "user" });
    return EXIT.done;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return EXIT.done;
    const { code, message } = describe(error);
    if (args.includes("--json")) {
      const { details, context } =
        error instanceof CommandError ? error : { details: {}, context: {} };
      process.stdout.write(
        `${JSON.stringify({ error: { code, message, ...details }, ...context })}\n`,
      );
    } else if (!(error instanceof CommanderError)) {
      note(
        `error: ${code}: ${code === "INTERNAL_ERROR" && error instanceof Error ? error.stack : message}`,
      );
      if (ADVICE[code]) note(ADVICE[code]);
    }
    return exitStatusOf(error);
  }
}
