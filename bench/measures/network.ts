import { spawn } from "node:child_process";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chainFiles } from "../harness/chain-files.js";
import { type Context, inFolder, type Measure, medianOf, ratio } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, Notes, race } from "../harness/race.js";
import type { NetworkJob, TransferReport } from "./network-child.js";

const MB = 1e6;
const SCRIPT = fileURLToPath(new URL("network-child.js", import.meta.url));

type Job = Omit<NetworkJob, "datadir">;

/** Runs a job, gives `use` what it reports, and then ends it. */
function withChild<Report, T>(
  context: Context,
  job: Job,
  use: (report: Report) => T | Promise<T>,
): Promise<T> {
  return inFolder(context, async (datadir) => {
    // A process starts with the peak memory of the one that forked it, so a shell stands between.
    const command = [process.execPath, SCRIPT, JSON.stringify({ ...job, datadir })];
    const child = spawn("sh", ["-c", '"$@" 2>&1; exit', "sh", ...command], {
      stdio: ["pipe", "pipe", "ignore"],
    });
    const exited = once(child, "exit");
    const output: string[] = [];
    try {
      for await (const line of createInterface({ input: child.stdout })) {
        if (/^["{]/.test(line)) return await use(JSON.parse(line));
        output.push(line);
      }
      throw new Error(`the role "${job.role}" failed: ${output.join("\n")}`);
    } finally {
      child.stdin.end();
      await exited;
    }
  });
}

export const network: Measure = async (context) => {
  const blocks = context.sizes.importBlocks;
  const input = await chainFiles(context, blocks);
  const base = { ...input, blocks, engine: context.engine };
  const sizes = await Promise.all(input.files.map(async (file) => (await stat(file)).size));
  const wireBytes = sizes.reduce((sum, size) => sum + size);
  const notes = new Notes<"delay" | "peak">();
  const transfer = (role: Job["role"], address: string): Promise<TransferReport> =>
    withChild(context, { ...base, role, address }, (report: TransferReport) => report);

  const syncing =
    (address: string): Contestant =>
    async () => {
      const { elapsedMs, delayP99Ms = NaN, peakBytes = NaN } = await transfer("sync", address);
      notes.add("delay", "event-loop delay, p99", delayP99Ms);
      notes.add("peak", "peak memory", peakBytes / MB);
      return { elapsedMs };
    };
  const reading =
    (role: Job["role"], address: string): Contestant =>
    async () => {
      const { elapsedMs, outcome } = await transfer(role, address);
      if (Number(outcome) !== wireBytes) throw new Error(`${outcome} of ${wireBytes} bytes came`);
      return { elapsedMs };
    };

  const rates = await withChild(context, { ...base, role: "serve" }, (node: string) =>
    withChild(context, { ...base, role: "serve bare" }, (bare: string) =>
      race(
        {
          "verity-db": syncing(node),
          "bare QUIC": reading("read bare", bare),
          "bare QUIC, 64 KiB reads": reading("read tuned", bare),
        },
        context.longRounds,
        blocksPerSecond(blocks),
      ),
    ),
  );
  const delays = Object.values(notes.series("delay", "ms"));
  const peaks = Object.values(notes.series("peak", "MB"));
  return [
    {
      title: `Syncing ${blocks} full-size blocks from another process, over QUIC on loopback`,
      series: [...Object.values(rates), ...delays, ...peaks],
      figures: [
        ratio(rates["verity-db"], rates["bare QUIC"], { atLeast: 0.7 }),
        ratio(rates["verity-db"], rates["bare QUIC, 64 KiB reads"]),
        ...delays.map((series) => medianOf(series, { atMost: 20 })),
        ...peaks.map(({ max }) => ({ name: "highest peak", value: max, unit: "MB", atMost: 512 })),
      ],
    },
  ];
};
