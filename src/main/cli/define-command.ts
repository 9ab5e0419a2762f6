import { Command, InvalidArgumentError } from "commander";
import { NegativeAnswer, printStderr, type Report } from "./format-report.js";
import { print } from "./standard-output.js";
import { isStandardOutput } from "./write-output.js";

export interface CommandSpec {
  /** The name and the arguments, such as `block <ID>`. */
  readonly usage: string;
  readonly summary: string;
  readonly example: string;
}

/** A subcommand with `--json` and an example in its help. */
export function defineCommand(parent: Command, { usage, summary, example }: CommandSpec): Command {
  return parent
    .command(usage)
    .description(summary)
    .option("--json", "print one JSON value on standard output")
    .addHelpText("after", `\nExample:\n  verity-db ${example}`);
}

export function printReport({ json, text, out }: Report, asJson: boolean | undefined): void {
  if (!asJson && !text) return;
  const report = asJson ? JSON.stringify(json) : text;
  if (out !== undefined && isStandardOutput(out)) printStderr(report);
  else print(`${report}\n`);
}

/** Adapts a function that returns a report, unless it has printed its own, into a command's action. */
export function asAction<Args extends unknown[]>(
  run: (...args: Args) => Promise<Report | undefined>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    const report = await run(...args);
    if (!report) return;
    const command = args.at(-1);
    printReport(report, command instanceof Command && command.optsWithGlobals().json);
    if (report.isNegative) throw new NegativeAnswer();
  };
}

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError("Expected a whole number, in digits alone.");
}

/** Collects the values of a flag that may be given more than once. */
export const collectValues = (value: string, earlier: string[] = []): string[] => [
  ...earlier,
  value,
];
