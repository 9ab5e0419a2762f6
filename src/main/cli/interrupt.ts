import { printStderr } from "./format-report.js";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Runs `work` with a signal that Ctrl-C aborts. A second Ctrl-C ends the process at once. */
export async function withInterrupt<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const unlisten = (): void => {
    for (const name of SIGNALS) process.off(name, stop);
  };
  const stop = (signal: NodeJS.Signals): void => {
    unlisten();
    printStderr(
      signal === "SIGINT" ? "\nStopping; press Ctrl-C again to quit at once." : "Stopping.",
    );
    controller.abort();
  };
  for (const name of SIGNALS) process.on(name, stop);
  return work(controller.signal).finally(unlisten);
}
