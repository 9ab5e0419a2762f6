import { availableParallelism, cpus, totalmem, type } from "node:os";
import type { Figure, Findings } from "./measure.js";

export function describeMachine(): string {
  const memory = Math.round(totalmem() / 2 ** 30);
  return `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${memory} GiB, ${type()}, Node ${process.versions.node}`;
}

export function formatNumber(value: number): string {
  return value.toLocaleString(
    "en-US",
    value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );
}

/** `undefined` for a figure without a target. */
export function isMet({ value, atLeast, atMost }: Figure): boolean | undefined {
  if (atLeast !== undefined) return value >= atLeast;
  return atMost === undefined ? undefined : value <= atMost;
}

function formatTarget(figure: Figure): string {
  const { atLeast, atMost } = figure;
  const bound = atLeast ?? atMost;
  if (bound === undefined) return "";
  return `target ${atLeast === undefined ? "≤" : "≥"} ${formatNumber(bound)}: ${isMet(figure) ? "met" : "SHORT"}`;
}

export function formatFindings({ title, series, figures }: Findings): string {
  const line = (name: string, value: number, unit: string, remark: string): string =>
    `  ${name.padEnd(40)}${formatNumber(value).padStart(9)} ${unit.padEnd(10)}${remark}`.trimEnd();
  return [
    title,
    ...series.map(({ name, median, unit, min, max }) =>
      line(name, median, unit, `from ${formatNumber(min)} to ${formatNumber(max)}`),
    ),
    ...figures.map((figure) =>
      line(`→ ${figure.name}`, figure.value, figure.unit, formatTarget(figure)),
    ),
    "",
  ].join("\n");
}
