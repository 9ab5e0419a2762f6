import { closeSync, fstatSync, readdirSync, readSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { MIB } from "../../../shared/constants.js";
import { workerPath } from "../../../shared/installation.js";

const LMDB_MAGIC = Buffer.from(Uint32Array.of(0xbeefc0de).buffer);

function isStore(descriptor: number): boolean {
  const start = Buffer.alloc(32);
  try {
    if (fstatSync(descriptor).isFile()) readSync(descriptor, start, { position: 0 });
  } catch {
    // The listing's own descriptor has closed, and some files are open only for writing.
  }
  return start.includes(LMDB_MAGIC);
}

/** Closes inherited LMDB files, which would keep the disk space of a purged or compacted store. */
export function closeInheritedStores(): void {
  if (process.platform === "win32") return;
  for (const descriptor of readdirSync("/dev/fd").map(Number).filter(isStore))
    closeSync(descriptor);
}

/** For a batch of writes and its copies, and for garbage that V8 has not yet collected. */
const SLACK_MB = 256;

let watchdog: Worker | undefined;

/** From now on this process ends when its parent has, whatever the module is doing. */
export function startWatchdog(): void {
  const file = workerPath("module-watchdog");
  watchdog = new Worker(file, { workerData: process.ppid, execArgv: [], env: {} });
  watchdog.unref();
}

/** V8 limits only its heap. This allows that, and as much again in `Buffer`s and the like. */
export function limitResidentMemory(maxMemoryMb: number): void {
  watchdog?.postMessage(process.memoryUsage.rss() + (2 * maxMemoryMb + SLACK_MB) * MIB);
}
