// A thread in a module's process, which stays awake while the module's code spins or blocks.
import { writeSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import { OUT_OF_MEMORY } from "../../../shared/modules/messages.js";

const INTERVAL_MS = 50;

let maxResidentBytes = Number.POSITIVE_INFINITY;
parentPort?.on("message", (bytes: number) => {
  maxResidentBytes = bytes;
});

setInterval(() => {
  const isTooLarge = process.memoryUsage.rss() > maxResidentBytes;
  if (isTooLarge) writeSync(2, `Buffers or the ${OUT_OF_MEMORY}\n`);
  // An orphan gets a new parent. Windows keeps the old id, but ends children with their parent.
  if (isTooLarge || process.ppid !== workerData) process.kill(process.pid, "SIGKILL");
}, INTERVAL_MS);
