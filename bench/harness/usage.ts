// Only Linux accounts for a thread's time and for a process's writes; elsewhere these are NaN.
import { readFileSync } from "node:fs";

function readCounter(path: string, pattern: RegExp): number {
  return process.platform === "linux"
    ? Number(pattern.exec(readFileSync(path, "utf8"))?.[1])
    : Number.NaN;
}

/** Time on a core, which leaves out the time that the calling thread waited for one. */
export const threadCpuMs = (): number => readCounter("/proc/thread-self/schedstat", /^(\d+)/) / 1e6;

/** By all threads, whether through the page cache or past it. */
export const bytesWritten = (): number => readCounter("/proc/self/io", /^write_bytes: (\d+)/m);

export function processCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
