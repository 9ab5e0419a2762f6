import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { signingKey } from "../../src/main/store/keys.js";
import { uint64Bytes } from "../../src/shared/bytes.js";
import { scratchFolder } from "../support/files.js";
import { check } from "./support/cases.js";
import { ChildNode, canRun, type Report } from "./support/child-node.js";

interface Call {
  readonly name: string;
  readonly path: string;
  readonly data: Buffer;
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
        start: at,
        end: Infinity,
      };
      calls.push(call);
      unfinished.set(thread, call);
    }
    const call = unfinished.get(thread);
    if (call && / = \d+$/.test(line) && unfinished.delete(thread)) call.end = at;
  });
  return calls;
}

/** Whether a write to the log holds the row that a report stands on, or a later one of its key. */
function holdsRow(data: Buffer, { event, value }: Report): boolean {
  if (event === "granted") {
    const key = signingKey.encode({ validator: 0, role: "proposal" });
    return data.includes(Buffer.concat([key, Buffer.of(8), uint64Bytes(value)]));
  }
  const at = data.indexOf("latest_finalized");
  const slotAt = at + "latest_finalized".length + 1 + 32;
  return at >= 0 && slotAt + 4 <= data.length && data.readUInt32LE(slotAt) >= value;
}

function expectSyncedFirst(calls: readonly Call[], report: Report, reported: Call): boolean {
  const written = calls.find(({ path, data }) => path.endsWith(".log") && holdsRow(data, report));
  // A row that straddles two blocks of the log cannot be found by its bytes.
  if (!written || (report.event === "finalized" && written.start > reported.start)) return false;
  const isSynced = calls.some(
    ({ name, path, start, end }) =>
      name.endsWith("sync") && path === written.path && start > written.end && end < reported.start,
  );
  expect(isSynced, JSON.stringify(report)).toBe(true);
  return true;
}

check(
  "the log is synced after the write and before finality or a reservation is announced",
  { quick: 1, soak: 4, unit: "traced acknowledgements", skip: !canRun("strace", "-f", "true") },
  async (random, index) => {
    const node = new ChildNode({ slots: 60, proofBytes: 100, seed: random.integer(0, 2 ** 31) });
    const output = join(scratchFolder(), "trace");
    const launcher = [
      "strace",
      "-f",
      "-y",
      "-xx",
      "-s",
      "65536",
      "-e",
      "trace=write,fsync,fdatasync",
      "-o",
      output,
    ];
    const options = { tuning: { slabBlocks: 1 + index, slabCount: 1 } };
    const { status, reports } = await node.start(scratchFolder(), { launcher, options }).ended;
    expect(status).toBe(0);
    const calls = parseTrace(readFileSync(output, "latin1"));
    let total = 0;
    for (const event of ["finalized", "granted"]) {
      const announced = reports.filter((report) => report.event === event);
      const traced = announced.filter((report) => {
        const line = Buffer.from(`${JSON.stringify(report)}\n`);
        return expectSyncedFirst(calls, report, calls.find(({ data }) => data.equals(line))!);
      });
      expect(traced.length, event).toBeGreaterThan(announced.length / 2);
      total += traced.length;
    }
    return total;
  },
);
