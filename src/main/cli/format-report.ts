import type { Logger } from "../../index.js";
import type { BlockRef } from "../../shared/bytes.js";

/** What a command has to say: one value for programs, and the same in words for people. */
export interface Report {
  readonly json: unknown;
  readonly text: string;
  /** Where the command wrote its data. If that is standard output, the report stays out of it. */
  readonly out?: string;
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

/** Enough of a root to tell blocks apart. Commands take it as an id. */
export function shortRoot(root: string): string {
  return root.slice(0, 10);
}

/** One line for each entry, with the values in a column. */
export function formatFields(fields: Readonly<Record<string, string | number>>): string {
  const width = Math.max(...Object.keys(fields).map((name) => name.length));
  return Object.entries(fields)
    .map(([name, value]) => `${name.padEnd(width)}  ${value}`)
    .join("\n");
}
