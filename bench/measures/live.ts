import { type Build, ownBuild, withBuild } from "../harness/build.js";
import { inFolder, type Measure, ratioIfRun } from "../harness/measure.js";
import { type Contestant, milliseconds, race, timed } from "../harness/race.js";
import { blocksOf, mainWorkload, take } from "../harness/workload.js";

/** Each round is one block, given to every contestant. */
export const liveBlock: Measure = async (context) => {
  const { against, sizes } = context;
  const workload = mainWorkload(context, sizes.liveBlocks);
  const blocks = [...take(blocksOf(workload), sizes.liveBlocks)];
  const following = <T>(build: Build, use: (contestant: Contestant) => Promise<T>): Promise<T> =>
    inFolder(context, (datadir) =>
      withBuild(build, { datadir, genesis: workload.genesis }, (db) =>
        use(async (round) => ({
          elapsedMs: await timed(() => db.importBlock(blocks[round] ?? Buffer.alloc(0))),
          outcome: db.status().head.root,
        })),
      ),
    );
  const run = (contestants: Record<string, Contestant>) =>
    race(contestants, blocks.length, milliseconds);
  const latencies = await following(ownBuild(context.engine), (ours) =>
    against
      ? following(against, (release) => run({ "verity-db": ours, release }))
      : run({ "verity-db": ours }),
  );
  return [
    {
      title: `One live block, from its bytes to its commit, ${blocks.length} times`,
      series: Object.values(latencies),
      figures: ratioIfRun(latencies["verity-db"], latencies.release, { atMost: 1.5 }),
    },
  ];
};
