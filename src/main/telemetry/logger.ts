/** Where the engine reports. `console` fits, and so do most logging libraries. */
export interface Logger {
  /** Detail for developers. */
  debug(message: string): void;
  /** Ordinary events, and what modules print. */
  info(message: string): void;
  /** A fault that the engine works around. */
  warn(message: string): void;
  /** A fault that needs a person. */
  error(message: string): void;
}
