import { tmpdir } from "node:os";
import { type Command, InvalidArgumentError, Option } from "commander";
import { VerityError } from "../../../index.js";
import { formatFigure } from "../../testing/bench/machine.js";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import { benchAsMarkdown, benchAsText } from "../format-bench.js";
import { CommandError, printStderr, type Report } from "../format-report.js";
import { withInterrupt } from "../interrupt.js";
import { print } from "../standard-output.js";

interface BenchFlags {
  readonly verifier: string;
  readonly workers?: number;
  readonly dir?: string;
  readonly baseline?: string;
  readonly maxSlowdown?: number;
  readonly markdown?: boolean;
  readonly json?: boolean;
}

function fraction(text: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a fraction, such as 0.2 for 20%.");
}

async function bench(fixtures: string | undefined, flags: BenchFlags): Promise<Report> {
  const { verifier, workers, dir = tmpdir(), maxSlowdown = Number.POSITIVE_INFINITY } = flags;
  if (flags.maxSlowdown !== undefined && flags.baseline === undefined)
    throw new VerityError("INVALID_ARGUMENT", "--max-slowdown needs --baseline FILE");
  // Loaded here, so that the other commands do not pay for its schemas, for tar and for tinybench.
  const { readBaseline } = await import("../../testing/bench/baseline.js");
  const { runBench } = await import("../../testing/bench/run-bench.js");
  const baseline = flags.baseline === undefined ? undefined : await readBaseline(flags.baseline);
  const onStep = (step: string): void => printStderr(`${step}…`);
  const report = await withInterrupt((signal) =>
    runBench({ fixtures, dir, verifier, workers, baseline, signal, onStep }),
  );
  const text = flags.markdown ? benchAsMarkdown(report) : benchAsText(report);
  const regressions = report.figures.filter(
    ({ change }) => change && change.slowdown > maxSlowdown,
  );
  if (regressions.length === 0) return { json: report, text };
  if (!flags.json) print(`${text}\n`);
  const names = regressions.map(({ name }) => name.toLowerCase()).join("; ");
  const message = `over ${formatFigure(100 * maxSlowdown)}% worse than the baseline: ${names}`;
  throw new CommandError("REGRESSION", message, {}, report);
}

export function addBench(program: Command): void {
  defineCommand(program, {
    usage: "bench [FIXTURES]",
    summary:
      "measure this machine on leanSpec's tarball, a chain's folder, .tar or .tar.gz, or a generated chain",
    example: "bench ./chain --json > before.json",
  })
    .option("--verifier <MODULE>", "check proofs with this module's verify function", "none")
    .option("--workers <N>", "worker threads; 0 runs everything on one thread", wholeNumber)
    .option("--dir <DIR>", "a folder on the disk to measure (default: the temporary folder)")
    .addOption(new Option("--markdown", "print a table for a pull request").conflicts("json"))
    .option("--baseline <FILE>", "compare with what --json printed for the same input")
    .option(
      "--max-slowdown <FRACTION>",
      "exit with status 1 if a figure is this much worse, such as 0.2",
      fraction,
    )
    .action(asAction(bench));
}
