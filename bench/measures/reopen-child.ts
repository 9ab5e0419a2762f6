// Imports response files in a process of its own, reports, and dies as if by `kill -9`.
import { writeSync } from "node:fs";
import { type Build, loadLibrary, withBuild } from "../harness/build.js";
import type { ChainFiles } from "../harness/chain-files.js";

export interface ChildJob extends ChainFiles {
  readonly build: Build;
  readonly datadir: string;
}

export interface ChildReport {
  readonly head: string;
}

const { build, datadir, genesis, files }: ChildJob = JSON.parse(process.argv[2] ?? "");
const { readResponseFile } = await loadLibrary(build);

await withBuild(build, { datadir, genesis }, async (db) => {
  for (const file of files) {
    const { failure } = await db.importResponse(readResponseFile(file));
    if (failure) throw new Error(`${file}: ${failure.message}`);
  }
  const report: ChildReport = {
    head: db.status().head.root,
  };
  writeSync(1, JSON.stringify(report));
  process.kill(process.pid, "SIGKILL");
});
