import { type Command, Option } from "commander";
import type { Logger } from "../../index.js";
import { printStderr, stderrLogger } from "./format-report.js";

const LEVELS = ["error", "warn", "info", "debug"] as const;

type Level = (typeof LEVELS)[number];

export interface LogFlags {
  readonly logLevel: Level;
}

export function withLogLevelFlag(command: Command): Command {
  return command.addOption(
    new Option("--log-level <LEVEL>", "how much to print").choices(LEVELS).default("info"),
  );
}

export const logsAt = ({ logLevel }: LogFlags, level: Level): boolean =>
  LEVELS.indexOf(level) <= LEVELS.indexOf(logLevel);

/** An info message that `isNews` turns down is printed only at `debug`. */
export function loggerOf(flags: LogFlags, isNews: (message: string) => boolean): Logger {
  return {
    error: stderrLogger.error,
    warn: (message) => logsAt(flags, "warn") && stderrLogger.warn(message),
    info: (message) => logsAt(flags, isNews(message) ? "info" : "debug") && printStderr(message),
    debug: (message) => logsAt(flags, "debug") && printStderr(`debug: ${message}`),
  };
}
