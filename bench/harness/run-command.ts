import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import type { Build } from "./build.js";

/** One run of `verity-db`, from the start of its process to the end. Only Linux gives the last two. */
export interface CommandRun {
  readonly json: Record<string, unknown>;
  readonly elapsedMs: number;
  readonly cpuMs: number;
  readonly mainThreadMs: number | null;
  readonly peakBytes: number | null;
}

const PRELOAD = fileURLToPath(new URL("report-usage.cjs", import.meta.url));
/** The shell gives the command a real pipe, and leaves the time to fork this large process outside. */
const SCRIPT = `read -r _; files=("\${@:2:$1}"); shift $(($1 + 1))
if ((\${#files[@]})); then cat "\${files[@]}" | "$@"; else "$@"; fi`;

/** With `piped`, those files are its standard input. */
export async function runCommand(
  { command }: Build,
  args: readonly string[],
  piped: readonly string[] = [],
): Promise<CommandRun> {
  const line = [process.execPath, "--require", PRELOAD, command, ...args, "--json"];
  const child = spawn("bash", ["-c", SCRIPT, "bash", String(piped.length), ...piped, ...line], {
    stdio: ["pipe", "pipe", "pipe", "pipe"],
  });
  await once(child, "spawn");
  const startedMs = performance.now();
  child.stdin.end("start\n");
  const [[status], stdout, stderr, usage] = await Promise.all([
    once(child, "exit"),
    text(child.stdout),
    text(child.stderr),
    text(child.stdio[3] as Readable),
  ]);
  const elapsedMs = performance.now() - startedMs;
  if (status !== 0) throw new Error(`verity-db ${args[0]} failed: ${stdout}${stderr}`);
  return { json: JSON.parse(stdout), elapsedMs, ...JSON.parse(usage) };
}
