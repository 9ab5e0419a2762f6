import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { projectRoot } from "./files.js";

export const cliPath = join(projectRoot, "dist/main/cli/main.js");

/** Runs a built script to its end. */
export async function runNode(args: string[], input?: Uint8Array) {
  const child = spawn(process.execPath, args);
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [status]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  return { status: status as number | null, stdout, stderr };
}

export const cli = (...args: string[]) => runNode([cliPath, ...args]);

export async function cliJson(...args: string[]) {
  const result = await cli(...args, "--json");
  return { ...result, json: JSON.parse(result.stdout) };
}
