import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { OpenOptions } from "../../../src/index.js";
import { scratchFolder } from "../../support/files.js";
import type { ChildNode } from "./child-node.js";

export interface Call {
  readonly name: string;
  readonly path: string;
  readonly data: Buffer;
  /** Where in the file a positioned write starts. */
  readonly offset: number;
  result: number;
  /** Lines of the trace. */
  readonly start: number;
  end: number;
}

const unescaped = (text = "") => Buffer.from(text.replaceAll("\\x", ""), "hex");

function parseTrace(trace: string): Call[] {
  const calls: Call[] = [];
  const unfinished = new Map<string, Call>();
  trace.split("\n").forEach((line, at) => {
    const [, thread = "", name, path, data] =
      /^(\d+) +(?:(\w+)\(\d+<([^>]*)>(?:, "([^"]*)")?)?/.exec(line) ?? [];
    if (name) {
      const call = {
        name,
        path: String(unescaped(path)),
        data: unescaped(data),
        offset: Number(/, (\d+)(?:\) += \d+| <unfinished \.\.\.>)$/.exec(line.slice(-80))?.[1]),
        result: -1,
        start: at,
        end: Infinity,
      };
      calls.push(call);
      unfinished.set(thread, call);
    }
    const call = unfinished.get(thread);
    const [, result] = / = (\d+)$/.exec(line.slice(-30)) ?? [];
    if (call && result && unfinished.delete(thread))
      Object.assign(call, { end: at, result: Number(result) });
  });
  return calls;
}

/** Runs a node to its end under `strace`. */
export async function trace(node: ChildNode, options: Partial<OpenOptions>) {
  const output = join(scratchFolder(), "trace");
  const wanted = "trace=write,pwrite64,pwritev,ftruncate,fsync,fdatasync";
  const launcher = ["strace", "-f", "-y", "-xx", "-s", "65536", "-e", wanted, "-o", output];
  const { status, reports } = await node.start(scratchFolder(), { launcher, options }).ended;
  expect(status).toBe(0);
  return { reports, calls: parseTrace(readFileSync(output, "latin1")) };
}

/** Whether a sync of `path` starts after one call has ended, and ends before another starts. */
export const isSyncedBetween = (calls: readonly Call[], path: string, after: Call, before: Call) =>
  calls.some(
    (call) =>
      call.name.endsWith("sync") &&
      call.path === path &&
      call.start > after.end &&
      call.end < before.start,
  );
