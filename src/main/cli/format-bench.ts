import type { Baseline } from "../testing/bench/baseline.js";
import { formatFigure } from "../testing/bench/machine.js";
import type { Series } from "../testing/bench/race.js";
import type { BenchReport } from "../testing/bench/run-bench.js";
import { formatFields, formatTable } from "./format-report.js";

type ReportedFigure = BenchReport["figures"][number];
type Row = Record<string, string>;

const withSpread = ({ median, min, max }: Series): string =>
  `${formatFigure(median)} (${formatFigure(min)}–${formatFigure(max)})`;

function formatChange({ change, unit }: ReportedFigure): string {
  if (!change) return "";
  const percent = Math.round(100 * change.slowdown);
  const cost = `${percent > 0 ? "more" : "less"} ${unit === "MB" ? "memory" : "time"}`;
  return `${formatFigure(change.baseline)}; now ${percent === 0 ? "the same" : `${Math.abs(percent)}% ${cost}`}`;
}

const formatSetup = ({ verifier, workers, blocks }: Baseline["setup"]): string =>
  `verifier: ${verifier}, workers: ${workers ?? "default"}, ${formatFigure(blocks)} blocks a run`;

function rowsOf({ figures, baseline }: BenchReport): Row[] {
  const hasOneThread = figures.some(({ oneThread }) => oneThread);
  return figures.map((figure) => ({
    Figure: figure.name,
    Unit: figure.unit,
    "Median (range)": withSpread(figure),
    ...(hasOneThread && {
      "With workers: 0": figure.oneThread ? withSpread(figure.oneThread) : "",
    }),
    "The disk's limit": figure.disk ? withSpread(figure.disk) : "",
    ...(baseline && { Baseline: formatChange(figure) }),
  }));
}

function fieldsOf({ version, machine, input, setup, baseline }: BenchReport): Row {
  const { dir, isDirInMemory } = setup;
  return {
    Version: `verity-db ${version}`,
    Machine: machine,
    Disk: isDirInMemory ? `none, as ${dir} is in memory; choose one with --dir` : dir,
    Input: input.description,
    "Set-up": formatSetup(setup),
    ...(baseline && {
      Baseline: `verity-db ${baseline.version} on ${baseline.machine === machine ? "the same kind of machine" : baseline.machine}`,
      "Its set-up": formatSetup(baseline.setup),
    }),
  };
}

export function benchAsText(report: BenchReport): string {
  return `${formatFields(fieldsOf(report))}\n\n${formatTable(rowsOf(report))}`;
}

/** Paths and a baseline's fields are the user's text, and must not become markup, links or mentions. */
function asCode(text: string): string {
  const longest = Math.max(0, ...(text.match(/`+/g) ?? []).map(({ length }) => length));
  const fence = "`".repeat(longest + 1);
  const padding = longest > 0 ? " " : "";
  return `${fence}${padding}${text.replace(/[\r\n]+/g, " ")}${padding}${fence}`;
}

export function benchAsMarkdown(report: BenchReport): string {
  const rows = rowsOf(report);
  const names = Object.keys(rows[0] ?? {});
  const line = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;
  return [
    line(names),
    line(names.map(() => "---")),
    ...rows.map((row) => line(Object.values(row))),
    "",
    ...Object.entries(fieldsOf(report)).map(([name, value]) => `- ${name}: ${asCode(value)}`),
  ].join("\n");
}
