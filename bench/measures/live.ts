import { join } from "node:path";
import { withEngine } from "../harness/engine.js";
import { inFolder, type Measure, ratio } from "../harness/measure.js";
import { milliseconds, race, timed } from "../harness/race.js";
import { blocksOf, mainWorkload, take } from "../harness/workload.js";
import { commit, withRocksDb } from "../reference/importers.js";
import { RowMaker } from "../reference/rows.js";

/** Each round is one block, given to both. */
export const liveBlock: Measure = async (context) => {
  const { liveBlocks } = context.sizes;
  const workload = mainWorkload(context, liveBlocks);
  const blocks = [...take(blocksOf(workload), liveBlocks)];
  const blockOf = (round: number): Buffer => blocks[round] ?? Buffer.alloc(0);
  const maker = new RowMaker(workload.anchorState);
  const latencies = await inFolder(context, (folder) =>
    withRocksDb(join(folder, "baseline"), {}, (backend) =>
      withEngine(context, { datadir: join(folder, "engine"), genesis: workload.genesis }, (db) =>
        race(
          {
            "verity-db": async (round) => ({
              elapsedMs: await timed(() => db.importBlock(blockOf(round))),
              outcome: db.status().head.root,
            }),
            baseline: async (round) => {
              const elapsedMs = await timed(() => {
                maker.addBlock(blockOf(round));
                return commit(backend, maker.takeGroup());
              });
              return { elapsedMs, outcome: maker.chain.head.root };
            },
          },
          blocks.length,
          milliseconds,
        ),
      ),
    ),
  );
  return [
    {
      title: `One live block, from its bytes to its commit, ${blocks.length} times`,
      series: Object.values(latencies),
      figures: [ratio(latencies["verity-db"], latencies.baseline, { atMost: 1.1 })],
    },
  ];
};
