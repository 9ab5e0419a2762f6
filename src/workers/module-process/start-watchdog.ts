import { Worker } from "node:worker_threads";
import { MIB } from "../../shared/constants.js";

/** For a batch of writes and its copies, and for garbage that V8 has not yet collected. */
const SLACK_MB = 256;

let watchdog: Worker | undefined;

/** From now on this process ends when its parent has, whatever the module is doing. */
export function startWatchdog(): void {
  const file = new URL("../module-watchdog.js", import.meta.url);
  watchdog = new Worker(file, { workerData: process.ppid, execArgv: [], env: {} });
  watchdog.unref();
}

/** V8 limits only its heap. This allows that, and as much again in `Buffer`s and the like. */
export function limitResidentMemory(maxMemoryMb: number): void {
  watchdog?.postMessage(process.memoryUsage.rss() + (2 * maxMemoryMb + SLACK_MB) * MIB);
}
