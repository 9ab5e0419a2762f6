import { stat } from "node:fs/promises";
import {
  blocksPerSecond,
  type Contestant,
  race,
  type Series,
} from "../../src/main/testing/bench/race.js";
import { type Build, ownBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { type Ask, withChild } from "../harness/child.js";
import { type Findings, inFolder, type Measure, ratioIfRun } from "../harness/measure.js";
import { Notes } from "../harness/notes.js";
import { type CpuByThread, cpuSince } from "../harness/usage.js";
import type { BareReport, NetworkJob, SyncReport } from "./network-child.js";

const MB = 1e6;
const SCRIPT = new URL("network-child.js", import.meta.url);
const OURS = "verity-db";
const RELEASE = "release";
const BARE = "bare QUIC, 64 KiB reads";
const ENDS = ["syncing", "serving"] as const;

export const network: Measure = async (context) => {
  const { against, sizes } = context;
  const blocks = sizes.importBlocks;
  const own = ownBuild(context.engine);
  const input = await chainFiles(context, blocks);
  const fileSizes = await Promise.all(input.files.map(async (file) => (await stat(file)).size));
  const wireBytes = fileSizes.reduce((sum, size) => sum + size);
  const notes = new Notes<"delay" | "peak" | "range" | (typeof ENDS)[number]>();
  const withNode = <T>(build: Build, address: string, use: (ask: Ask) => Promise<T>): Promise<T> =>
    inFolder(context, (datadir) =>
      withChild(SCRIPT, { ...input, blocks, build, address, datadir } satisfies NetworkJob, use),
    );

  async function syncing(name: string, build: Build, server: Ask): Promise<Contestant> {
    const address = await server<string>("serve");
    return async () => {
      const before = await server<CpuByThread>("cpu");
      const report = await withNode(build, address, (ask) => ask<SyncReport>("sync"));
      const cpu = { syncing: report.cpuMs, serving: cpuSince(before, await server("cpu")) };
      for (const end of ENDS)
        for (const [thread, ms] of Object.entries(cpu[end]))
          notes.add(end, `${name}, ${thread}`, (1000 * ms) / blocks);
      notes.add("delay", name, report.delayP99Ms);
      notes.add("peak", name, report.peakBytes / MB);
      notes.add("range", name, await withNode(own, address, (ask) => ask<number>("read range")));
      return { elapsedMs: report.elapsedMs, outcome: report.head };
    };
  }

  async function reading(server: Ask): Promise<Contestant> {
    const address = await server<string>("serve bare");
    return async () => {
      const report = await withNode(own, address, (ask) => ask<BareReport>("read bare"));
      if (report.bytes !== wireBytes) throw new Error(`${report.bytes} of ${wireBytes} bytes came`);
      return report;
    };
  }

  const rates = await withNode(own, "", (ours) =>
    withNode(own, "", (bare) =>
      withNode(against ?? own, "", async (release) => {
        const contestants: Record<string, Contestant> = {
          [OURS]: await syncing(OURS, own, ours),
          [BARE]: await reading(bare),
          ...(against && { [RELEASE]: await syncing(RELEASE, against, release) }),
        };
        return race(contestants, context.rounds, blocksPerSecond(blocks));
      }),
    ),
  );
  const listed = (title: string, series: Record<string, Series>): Findings => ({
    title,
    series: Object.values(series),
    figures: [],
  });
  return [
    {
      title: `Syncing ${blocks} full-size blocks from another process, over QUIC on loopback`,
      series: Object.values(rates),
      figures: [
        ...ratioIfRun(rates[OURS], rates[BARE]),
        ...ratioIfRun(rates[OURS], rates[RELEASE]),
      ],
    },
    ...ENDS.map((end) => {
      const cpu = notes.series(end, "µs/block");
      const ours = cpu[`${OURS}, main thread`];
      const release = cpu[`${RELEASE}, main thread`];
      const figures = ratioIfRun(ours, release);
      return { title: `CPU time of the ${end} node`, series: Object.values(cpu), figures };
    }),
    listed("Event-loop delay of the syncing node, p99", notes.series("delay", "ms")),
    listed("Peak memory of the syncing node", notes.series("peak", "MB")),
    listed("The longest range, in one request", notes.series("range", "ms")),
  ];
};
