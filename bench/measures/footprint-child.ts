// Imports response files in a process of its own, reports, and dies as if by `kill -9`.
import { writeSync } from "node:fs";
import { readResponseFile } from "../../src/index.js";
import { importAll, withEngine } from "../harness/engine.js";
import type { Context } from "../harness/measure.js";

export interface ChildJob extends Pick<Context, "engine"> {
  readonly datadir: string;
  readonly genesis: string;
  readonly files: readonly string[];
}

export interface ChildReport {
  readonly elapsedMs: number;
  readonly peakBytes: number;
  readonly head: string;
}

const { datadir, genesis, files, engine }: ChildJob = JSON.parse(process.argv[2] ?? "");

await withEngine({ engine }, { datadir, genesis }, async (db) => {
  const startedMs = performance.now();
  for (const file of files) await importAll(db, readResponseFile(file));
  const report: ChildReport = {
    elapsedMs: performance.now() - startedMs,
    peakBytes: process.resourceUsage().maxRSS * 1024,
    head: db.status().head.root,
  };
  writeSync(1, JSON.stringify(report));
  process.kill(process.pid, "SIGKILL");
});
