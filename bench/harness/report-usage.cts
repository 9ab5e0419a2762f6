// Preloaded into a command. At its exit it writes what the process has used to descriptor 3.

import fs = require("node:fs");
import threads = require("node:worker_threads");

function readCounter(path: string, pattern: RegExp): number | null {
  return process.platform === "linux"
    ? Number(pattern.exec(fs.readFileSync(path, "utf8"))?.[1])
    : null;
}

if (threads.isMainThread) {
  process.on("exit", () => {
    const { user, system } = process.cpuUsage();
    const mainNs = readCounter("/proc/thread-self/schedstat", /^(\d+)/);
    const peakKib = readCounter("/proc/self/status", /^VmHWM:\s+(\d+)/m);
    const usage = {
      cpuMs: (user + system) / 1000,
      mainThreadMs: mainNs && mainNs / 1e6,
      peakBytes: peakKib && peakKib * 1024,
    };
    fs.writeSync(3, JSON.stringify(usage));
  });
}
