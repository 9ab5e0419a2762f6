import { ignore } from "../../shared/async.js";

/** Where the engine reports. `console` fits, and so do most logging libraries. */
export interface Logger {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
