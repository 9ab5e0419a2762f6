import { type Build, loadLibrary, ownBuild, withBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { importAll, outcomeOf } from "../harness/engine.js";
import { inFolder, type Measure, rateAllowedBy, ratioIfRun } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, Notes, race, timed } from "../harness/race.js";
import { threadCpuMs } from "../harness/usage.js";

const OURS = "verity-db";
const ONE_THREAD = "one thread";
const RELEASE = "release";

export const fileImport: Measure = async (context) => {
  const { against, engine, sizes } = context;
  const blocks = sizes.importBlocks;
  const { genesis, files } = await chainFiles(context, blocks);
  const notes = new Notes<"thread">();
  const importing =
    (name: string, build: Build): Contestant =>
    () =>
      inFolder(context, (datadir) =>
        withBuild(build, { datadir, genesis }, async (db) => {
          const { readResponseFile } = await loadLibrary(build);
          const threadMs = threadCpuMs();
          const elapsedMs = await timed(async () => {
            for (const file of files) await importAll(db, readResponseFile(file));
            await db.flush();
          });
          notes.add("thread", name, (1000 * (threadCpuMs() - threadMs)) / blocks);
          return { elapsedMs, outcome: await outcomeOf(db) };
        }),
      );
  const contestants: Record<string, Contestant> = {
    [OURS]: importing(OURS, ownBuild(engine)),
    [ONE_THREAD]: importing(ONE_THREAD, ownBuild(engine, { workers: 0 })),
    ...(against && { [RELEASE]: importing(RELEASE, against) }),
  };
  const rates = await race(contestants, context.rounds, blocksPerSecond(blocks));
  const cpu = notes.series("thread", "µs/block");
  return [
    {
      title: `Import of ${blocks} blocks from files`,
      series: Object.values(rates),
      figures: ratioIfRun(rates[OURS], rates[RELEASE]),
    },
    {
      title: "CPU time of the main thread",
      series: Object.values(cpu),
      figures: [
        ...ratioIfRun(cpu[OURS], cpu[ONE_THREAD], { atMost: 0.35 }),
        ...(cpu[OURS] ? [rateAllowedBy(cpu[OURS])] : []),
      ],
    },
  ];
};
