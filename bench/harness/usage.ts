// Only Linux accounts for a thread's time and for a process's writes; elsewhere these are NaN.
import { readdirSync, readFileSync } from "node:fs";

function readCounter(path: string, pattern: RegExp): number {
  return process.platform === "linux"
    ? Number(pattern.exec(readFileSync(path, "utf8"))?.[1])
    : Number.NaN;
}

/** Time on a core, which leaves out the time that the calling thread waited for one. */
export const threadCpuMs = (): number => readCounter("/proc/thread-self/schedstat", /^(\d+)/) / 1e6;

/** CPU time so far. The rest is the network thread, the workers, libuv's pool and V8's helpers. */
export type CpuByThread = Record<"main thread" | "QUIC's threads" | "other threads", number>;

/** Call it on the main thread. */
export function cpuByThreadMs(): CpuByThread {
  const tasks = process.platform === "linux" ? readdirSync("/proc/self/task") : [];
  const quicMs = tasks
    .filter((task) => readFileSync(`/proc/self/task/${task}/comm`, "utf8").startsWith("tokio"))
    .reduce(
      (sum, task) => sum + readCounter(`/proc/self/task/${task}/schedstat`, /^(\d+)/) / 1e6,
      0,
    );
  const mainMs = threadCpuMs();
  return {
    "main thread": mainMs,
    "QUIC's threads": tasks.length > 0 ? quicMs : Number.NaN,
    "other threads": processCpuMs() - mainMs - quicMs,
  };
}

export function cpuSince(before: CpuByThread, now: CpuByThread): CpuByThread {
  const since = { ...now };
  for (const thread of Object.keys(now) as (keyof CpuByThread)[]) since[thread] -= before[thread];
  return since;
}

export function processCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
