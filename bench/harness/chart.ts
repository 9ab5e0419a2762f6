import type { Findings } from "./measure.js";
import { formatNumber } from "./report.js";

const WIDTH = 720;
const BARS_X = 150;
const BARS_WIDTH = 490;
const BARS_Y = 62;
const ROW_HEIGHT = 32;
const BAR_HEIGHT = 20;

const escaped = (text: string): string =>
  text.replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);

/** A bar for each series' median, with a line from its slowest round to its fastest. */
export function drawChart({ title, series }: Findings, machine: string): string {
  const xOf = (value: number): number =>
    Math.round(BARS_X + (BARS_WIDTH * value) / Math.max(...series.map(({ max }) => max)));
  const rows = series.map(({ name, median, min, max }, at) => {
    const y = BARS_Y + at * ROW_HEIGHT;
    const isOurs = name === "verity-db";
    return `<g${isOurs ? ' font-weight="bold"' : ""}>
<text x="${BARS_X - 10}" y="${y + 15}" text-anchor="end">${escaped(name)}</text>
<rect x="${BARS_X}" y="${y}" width="${xOf(median) - BARS_X}" height="${BAR_HEIGHT}" fill="${isOurs ? "#2f7ed8" : "#c3cad3"}"/>
<path d="M${xOf(min)} ${y + 6}v8m0 -4H${xOf(max)}m0 -4v8" stroke="#24292f" fill="none"/>
<text x="${xOf(max) + 8}" y="${y + 15}">${formatNumber(median)}</text>
</g>`;
  });
  const height = BARS_Y + series.length * ROW_HEIGHT + 6;
  const caption = `${series[0]?.unit}: median and range of ${series[0]?.samples.length} rounds. ${machine}`;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#24292f" role="img">
<title>${escaped(title)}</title>
<rect width="${WIDTH}" height="${height}" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">${escaped(title)}</text>
<text x="16" y="44" font-size="12" fill="#57606a">${escaped(caption)}</text>
${rows.join("\n")}
</svg>
`;
}
