import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Backend } from "../../src/main/engine/backend/backend.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { MIB } from "../../src/shared/constants.js";
import { type Build, ownBuild, withBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { runChild } from "../harness/child.js";
import { withEngine } from "../harness/engine.js";
import { inFolder, type Measure, ratioIfRun } from "../harness/measure.js";
import { type Contestant, milliseconds, Notes, race } from "../harness/race.js";
import type { ChildJob, ChildReport } from "./footprint-child.js";

const MB = 1e6;

const importInChild = (job: ChildJob): ChildReport =>
  runChild(new URL("footprint-child.js", import.meta.url), job);

async function diskBytes(folder: string): Promise<number> {
  let bytes = 0;
  for (const name of await readdir(folder, { recursive: true }))
    bytes += (await stat(join(folder, name))).blocks * 512;
  return bytes;
}

async function liveBytes(backend: Backend): Promise<number> {
  let bytes = 0;
  for (const { name } of FAMILIES) {
    for await (const page of backend.scan(name)) {
      for (const { key, value } of page) bytes += key.length + value.length;
    }
  }
  return bytes;
}

export const peakMemory: Measure = async (context) => {
  const build = ownBuild(context.engine);
  const notes = new Notes<"peak">();
  for (let round = 0; round < context.longRounds; round++) {
    for (const blocks of context.sizes.memoryBlocks) {
      const input = await chainFiles(context, blocks);
      const { peakBytes } = await inFolder(context, async (datadir) =>
        importInChild({ ...input, datadir, build }),
      );
      notes.add("peak", `${blocks} blocks`, peakBytes / MB);
    }
  }
  const series = Object.values(notes.series("peak", "MB"));
  const [lower, higher] = series.toSorted((a, b) => a.median - b.median);
  const highest = Math.max(...series.map(({ max }) => max));
  return [
    {
      title: "Peak memory of a process that imports from files",
      series,
      figures: [
        { name: "highest peak", value: highest, unit: "MB", atMost: 300 },
        ...ratioIfRun(higher, lower, { atMost: 1.15 }),
      ],
    },
  ];
};

export const reopening: Measure = async (context) => {
  const { against, sizes } = context;
  const input = await chainFiles(context, sizes.diskBlocks);
  const killed =
    (build: Build): Contestant =>
    () =>
      inFolder(context, async (datadir) => {
        const { head } = importInChild({ ...input, datadir, build });
        const startedMs = performance.now();
        return withBuild(build, { datadir }, async (db) => {
          const elapsedMs = performance.now() - startedMs;
          if (db.status().head.root !== head) throw new Error("the head changed in the crash");
          return { elapsedMs, outcome: head };
        });
      });
  const contestants: Record<string, Contestant> = {
    "verity-db": killed(ownBuild(context.engine)),
    ...(against && { release: killed(against) }),
  };
  const times = await race(contestants, context.longRounds, milliseconds);
  return [
    {
      title: `Reopening after ${sizes.diskBlocks} blocks at full speed and kill -9`,
      series: Object.values(times),
      figures: ratioIfRun(times["verity-db"], times.release, { atMost: 0.3 }),
    },
  ];
};

export const diskSpace: Measure = (context) =>
  inFolder(context, async (datadir) => {
    const { diskBlocks } = context.sizes;
    const input = await chainFiles(context, diskBlocks);
    importInChild({ ...input, datadir, build: ownBuild(context.engine) });
    const disk = await diskBytes(datadir);
    return withEngine(context, { datadir }, async (db, backend) => {
      const live = await liveBytes(backend);
      const atMost = (1.15 * live + 512 * MIB) / MB;
      return [
        {
          title: `Disk after ${diskBlocks} blocks, with proofs held from slot ${db.status().servedFromSlot}`,
          series: [],
          figures: [
            { name: "live rows", value: live / MB, unit: "MB" },
            { name: "disk", value: disk / MB, unit: "MB", atMost },
          ],
        },
      ];
    });
  });
