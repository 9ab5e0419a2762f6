import { type Command, Option } from "commander";
import {
  type Database,
  type Logger,
  readValidatorNodes,
  type ValidatorNodes,
} from "../../index.js";
import { nodeNamesByIndex } from "../../shared/display/names.js";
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

export interface ValidatorsFlags {
  readonly validators?: string;
}

export function withValidatorsFlag(command: Command): Command {
  return command.option(
    "--validators <FILE>",
    "name the nodes by lean-quickstart's validators.yaml or annotated_validators.yaml",
  );
}

export async function readNodes({
  validators,
}: ValidatorsFlags): Promise<ValidatorNodes | undefined> {
  return validators === undefined ? undefined : readValidatorNodes(validators);
}

/** Refuses the file of another network at the start, and not at each request. */
export function checkNodes({ validatorCount }: Database, nodes: ValidatorNodes = {}): void {
  nodeNamesByIndex(nodes, validatorCount);
}
