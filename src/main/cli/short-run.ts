import { setFlagsFromString } from "node:v8";

// Node 20 has only one optimizing compiler, and a command of a few seconds spent a fifth of its CPU
// time there. These have it compile small functions sooner, and large ones and running loops not at all.
const NODE_20_FLAGS = [
  "--always-sparkplug",
  "--interrupt-budget=66000",
  "--max-inlined-bytecode-size-cumulative=460",
  "--max-optimized-bytecode-size=1200",
  "--no-use-osr",
  // V8 takes the rows that wait for a commit for long-lived, and compiles their makers again.
  "--no-allocation-site-pretenuring",
];

/** Tunes this process for a command that works through many blocks, and then ends. */
export function tuneForShortRun(verifier: string): void {
  // Each block needs over a kilobyte of small buffers, and every new pool is a call of malloc.
  Buffer.poolSize = 64 * 1024;
  // The flags hold for every thread, and a verifier may depend on what they turn off.
  if (verifier !== "none" || !process.versions.node.startsWith("20.")) return;
  for (const flag of NODE_20_FLAGS) setFlagsFromString(flag);
}
