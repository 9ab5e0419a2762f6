import { join } from "node:path";
import type { RocksDbSettings } from "../../src/main/engine/backend/rocksdb/options.js";
import { MIB } from "../../src/shared/constants.js";
import { importLap, withEngine } from "../harness/engine.js";
import { type Context, inFolder, type Measure, ratio } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, race, timed } from "../harness/race.js";
import { blocksOf, mainWorkload, type Workload } from "../harness/workload.js";
import {
  groupsOf,
  outcomeOf,
  withRocksDb,
  writeInTurn,
  writeOverlapped,
} from "../reference/importers.js";
import { writePlainFile } from "../reference/plain-file.js";
import { RowMaker } from "../reference/rows.js";

/** The best of `--only rocksdb-sweep`. It pays nothing for a quick restart or for low memory. */
const BEST_BLOCKS_PER_BATCH = 80;
const BEST_TUNING: Partial<RocksDbSettings> = {
  logBytes: 2 ** 40,
  bulkMemtables: { bytes: 128 * MIB, count: 3 },
  blobFiles: true,
};

export function plainFile(
  context: Context,
  runs: readonly Uint8Array[],
  direct: boolean,
): Contestant {
  return () =>
    inFolder(context, async (folder) => ({
      elapsedMs: await timed(() => writePlainFile(join(folder, "blocks"), runs, direct)),
    }));
}

/** The rows are made beforehand, so that writing them takes no decoding or checking. */
export function rocksDbAlone(
  context: Context,
  { anchorState }: Workload,
  blocks: Iterable<Buffer>,
  blocksPerBatch = BEST_BLOCKS_PER_BATCH,
): (tuning?: Partial<RocksDbSettings>) => Contestant {
  const groups = [...groupsOf(new RowMaker(anchorState), blocks, blocksPerBatch)];
  return (tuning) => () =>
    inFolder(context, (folder) =>
      withRocksDb(folder, { ...BEST_TUNING, ...tuning }, async (backend) => ({
        elapsedMs: await timed(() => writeOverlapped(backend, groups)),
      })),
    );
}

function baseline(context: Context, workload: Workload, grouped: boolean): Contestant {
  return () =>
    inFolder(context, (folder) =>
      withRocksDb(folder, BEST_TUNING, async (backend) => {
        const maker = new RowMaker(workload.anchorState);
        const groups = groupsOf(maker, blocksOf(workload), grouped ? BEST_BLOCKS_PER_BATCH : 1);
        const elapsedMs = await timed(() =>
          (grouped ? writeOverlapped : writeInTurn)(backend, groups),
        );
        return { elapsedMs, outcome: outcomeOf(maker) };
      }),
    );
}

/** The baselines are slow, so they have a shorter chain and a race of their own. */
export const baselines: Measure = async (context) => {
  const workload = mainWorkload(context, context.sizes.baselineBlocks);
  const { genesis, pieces, blocks } = workload;
  const rates = await race(
    {
      "verity-db": () =>
        inFolder(context, (datadir) =>
          withEngine(context, { datadir, genesis }, (db) => importLap(db, pieces)),
        ),
      "baseline, grouped": baseline(context, workload, true),
      baseline: baseline(context, workload, false),
    },
    context.rounds,
    blocksPerSecond(blocks),
  );
  return [
    {
      title: `Import of ${blocks} blocks, against a straightforward importer`,
      series: Object.values(rates),
      figures: [
        ratio(rates["verity-db"], rates["baseline, grouped"]),
        ratio(rates["verity-db"], rates.baseline, { atLeast: 2.75 }),
      ],
    },
  ];
};
