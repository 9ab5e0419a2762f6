import { formatFigure } from "../../src/main/testing/bench/machine.js";
import type { Findings } from "./measure.js";

export function formatFindings({ title, series, figures }: Findings): string {
  const line = (name: string, value: number, unit: string, remark: string): string =>
    `  ${name.padEnd(40)}${formatFigure(value).padStart(9)} ${unit.padEnd(10)}${remark}`.trimEnd();
  return [
    title,
    ...series.map(({ name, median, unit, min, max }) =>
      line(name, median, unit, `from ${formatFigure(min)} to ${formatFigure(max)}`),
    ),
    ...figures.map((figure) => line(`→ ${figure.name}`, figure.value, figure.unit, "")),
    "",
  ].join("\n");
}
