import { type Contestant, milliseconds, race } from "../../src/main/testing/bench/race.js";
import { type Build, ownBuild, withBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { runChild } from "../harness/child.js";
import { inFolder, type Measure, ratioIfRun } from "../harness/measure.js";
import type { ChildJob, ChildReport } from "./reopen-child.js";

const importInChild = (job: ChildJob): ChildReport =>
  runChild(new URL("reopen-child.js", import.meta.url), job);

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
      figures: ratioIfRun(times["verity-db"], times.release),
    },
  ];
};
