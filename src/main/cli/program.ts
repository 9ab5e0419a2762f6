import { Command, CommanderError } from "commander";
import { hasCode, isDatabaseError, messageOf, VerityError } from "../../shared/errors.js";
import { PACKAGE } from "../../shared/installation.js";
import { preparePaths } from "./check-paths.js";
import { CommandError, NegativeAnswer, printStderr } from "./format-report.js";
import { canPrintReports, flush, isClosedPipe, print } from "./standard-output.js";

const EXIT = { done: 0, rejected: 1, usage: 2, database: 3 } as const;

/** The commands that each file adds. A run loads only its own, since loading is most of a short one. */
const COMMANDS: readonly [string[], () => Promise<(program: Command) => void>][] = [
  [["init"], async () => (await import("./commands/init.js")).addInit],
  [["checkpoint"], async () => (await import("./commands/checkpoint.js")).addCheckpoint],
  [["import"], async () => (await import("./commands/import.js")).addImport],
  [["status"], async () => (await import("./commands/status.js")).addStatus],
  [
    ["block", "state"],
    async () => (await import("./commands/block-and-state.js")).addBlockAndState,
  ],
  [["tree"], async () => (await import("./commands/tree.js")).addTree],
  [["validators"], async () => (await import("./commands/validators.js")).addValidators],
  [["incidents"], async () => (await import("./commands/incidents.js")).addIncidents],
  [["rejected"], async () => (await import("./commands/rejected.js")).addRejected],
  [["decode"], async () => (await import("./commands/decode.js")).addDecode],
  [["transition"], async () => (await import("./commands/transition.js")).addTransition],
  [["diff"], async () => (await import("./commands/diff.js")).addDiff],
  [["export"], async () => (await import("./commands/export.js")).addExport],
  [["verify"], async () => (await import("./commands/verify.js")).addVerify],
  [
    ["prune", "compact"],
    async () => (await import("./commands/prune-and-compact.js")).addPruneAndCompact,
  ],
  [["backup"], async () => (await import("./commands/backup.js")).addBackup],
  [["serve"], async () => (await import("./commands/serve.js")).addServe],
  [["follow"], async () => (await import("./commands/follow.js")).addFollow],
  [["node-key"], async () => (await import("./commands/node-key.js")).addNodeKey],
  [["watermarks"], async () => (await import("./commands/watermarks.js")).addWatermarks],
  [["module"], async () => (await import("./commands/module.js")).addModule],
  [["generate"], async () => (await import("./commands/generate.js")).addGenerate],
  [["bench"], async () => (await import("./commands/bench.js")).addBench],
  [["conformance"], async () => (await import("./commands/conformance.js")).addConformance],
];

const VERSION_FLAGS = ["-V", "--version"];

/** Loads only the command `wanted`: none for `--version`, and all of them for any other word. */
export async function createProgram(wanted = ""): Promise<Command> {
  const program = new Command("verity-db")
    .description(PACKAGE.description)
    .version(PACKAGE.version)
    .exitOverride()
    .configureOutput({ writeOut: print })
    .hook("preAction", (_, command) => preparePaths(command))
    .showHelpAfterError("Options follow the command. Add --help for them and an example.")
    .addHelpText("after", "\nExample:\n  verity-db import --datadir ./data chain/ranges");
  if (VERSION_FLAGS.includes(wanted)) return program;
  const named = COMMANDS.filter(([names]) => names.includes(wanted));
  for (const [, load] of named.length > 0 ? named : COMMANDS) (await load())(program);
  return program;
}

/** What a person should try next. The library's messages cannot name commands. */
const ADVICE: Readonly<Record<string, string>> = {
  DATABASE_NOT_FOUND:
    "Check --datadir, or create a database with `verity-db init` or `follow --genesis`.",
  UNKNOWN_PARENT_BLOCK: "Import the earlier blocks first, and check that they are of this chain.",
};

function exitStatusOf(error: unknown): number {
  if (isClosedPipe(error)) return EXIT.done;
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

function reportFailure(error: unknown, asJson: boolean): void {
  const { code, message } = describe(error);
  if (asJson) {
    const { details, context } =
      error instanceof CommandError ? error : { details: {}, context: {} };
    const failure = { error: { code, message, ...details }, ...context };
    const json = JSON.stringify(isClosedPipe(error) ? { cutShort: true } : failure);
    if (canPrintReports()) print(`${json}\n`);
    else printStderr(json);
  } else if (isClosedPipe(error)) {
    printStderr("The reader closed the pipe, so the output was cut short.");
  } else if (!(error instanceof CommanderError)) {
    const isBug = code === "INTERNAL_ERROR" && error instanceof Error;
    printStderr(`error: ${code}: ${isBug ? error.stack : message}`);
    if (ADVICE[code]) printStderr(ADVICE[code]);
  }
}

/** Runs a command line, and returns its exit status. */
export async function run(args: readonly string[]): Promise<number> {
  try {
    const program = await createProgram(args[0]);
    await program.parseAsync(args, { from: "user" }).catch((error: unknown) => {
      // That is how commander ends after --help and --version.
      if (!(error instanceof CommanderError && error.exitCode === 0)) throw error;
    });
    await flush();
    return EXIT.done;
  } catch (error) {
    if (!(error instanceof NegativeAnswer)) reportFailure(error, args.includes("--json"));
    await flush().catch((lost: unknown) => lost !== error && reportFailure(lost, false));
    return exitStatusOf(error);
  }
}
