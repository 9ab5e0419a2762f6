import type { Logger } from "../../index.js";
import type { BlockRef } from "../../shared/bytes.js";
import { shortRoot } from "../../shared/display/names.js";
import { runsOf } from "../../shared/lists.js";
import type { PlainVote, VoteCheckpoint } from "../../shared/ssz/attestation-data.js";

/** What a command has to say: one value for programs, and the same in words for people. */
export interface Report {
  readonly json: unknown;
  readonly text: string;
  /** Where the command wrote its data. If that is standard output, the report stays out of it. */
  readonly out?: string;
  /** The answer is no, as for two states that differ, so the exit status is 1. */
  readonly isNegative?: boolean;
}

/** A failure that has more to say in JSON than its code and message. */
export class CommandError extends Error {
  readonly code: string;
  readonly details: object;
  readonly context: object;

  /** `details` go inside `error`, and `context` beside it. */
  constructor(code: string, message: string, details: object = {}, context: object = {}) {
    super(message);
    this.code = code;
    this.details = details;
    this.context = context;
  }
}

/** Ends a command with status 1, after a report that has said why. */
export class NegativeAnswer extends Error {}

export function printStderr(message: string): void {
  process.stderr.write(`${message}\n`);
}

export const stderrLogger: Logger = {
  debug: () => {},
  info: printStderr,
  warn: (message) => printStderr(`warning: ${message}`),
  error: (message) => printStderr(`error: ${message}`),
};

export function formatCount(count: number): string {
  // Not `toLocaleString`, whose first call loads locale data at the end of every short command.
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function formatBytes(bytes: number): string {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

export function formatBlock({ slot, root }: BlockRef): string {
  return `slot ${slot}  ${root}`;
}

/** One line for each entry, with the values in a column. */
export function formatFields(fields: Readonly<Record<string, string | number>>): string {
  const width = Math.max(...Object.keys(fields).map((name) => name.length));
  return Object.entries(fields)
    .map(([name, value]) => `${name.padEnd(width)}  ${value}`)
    .join("\n");
}

/** Rows in columns, under the keys of the first. */
export function formatTable(rows: readonly Readonly<Record<string, string | number>>[]): string {
  const names = Object.keys(rows[0] ?? {});
  const lines = [names, ...rows.map((row) => names.map((name) => String(row[name])))];
  const widths = names.map((_, at) =>
    lines.reduce((most, cells) => Math.max(most, cells[at]?.length ?? 0), 0),
  );
  return lines
    .map((cells) =>
      cells
        .map((cell, at) => cell.padEnd(widths[at] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

const formatCheckpoint = ({ slot, root }: VoteCheckpoint): string =>
  `slot ${slot}  ${shortRoot(root)}`;

export function formatVote(
  { slot, source, target, head, voters }: PlainVote,
  result?: string,
): string {
  return formatFields({
    attestation: `slot ${slot}`,
    "  source": formatCheckpoint(source),
    "  target": formatCheckpoint(target),
    "  head": formatCheckpoint(head),
    "  voters": `${runsOf(voters).join(", ")} (${voters.length} in all)`,
    ...(result && { "  result": result }),
  });
}
