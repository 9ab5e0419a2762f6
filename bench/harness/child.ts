import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

/** Runs a script that takes its job as JSON in its argument, and prints its report as JSON. */
export function runChild<Report>(script: URL, job: unknown): Report {
  const command = [process.execPath, fileURLToPath(script), JSON.stringify(job)];
  // A process starts with the peak memory of the one that forked it, so a shell stands between.
  const { stdout, stderr } = spawnSync("sh", ["-c", '"$@"; exit', "sh", ...command], {
    encoding: "utf8",
  });
  if (!stdout) throw new Error(`the child process failed: ${stderr}`);
  return JSON.parse(stdout);
}
