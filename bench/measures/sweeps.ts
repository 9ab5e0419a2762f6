import { MIB } from "../../src/shared/constants.js";
import type { EngineSettings } from "../harness/build.js";
import { importLap, withEngine } from "../harness/engine.js";
import { inFolder, type Measure } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, race } from "../harness/race.js";
import { blocksOf, mainWorkload } from "../harness/workload.js";
import { rocksDbAlone } from "./references.js";

/** Looks for the settings in which RocksDB alone is fastest. */
export const rocksDbSweep: Measure = async (context) => {
  const workload = mainWorkload(context, context.sizes.importBlocks);
  const blocks = [...blocksOf(workload)];
  const contestants: Record<string, Contestant> = {};
  for (const batch of [40, 80]) {
    const tuned = rocksDbAlone(context, workload, blocks, batch);
    for (const memtable of [16, 64, 128]) {
      const name = `${batch} a batch, ${memtable} MiB memtables`;
      contestants[name] = tuned({ bulkMemtables: { bytes: memtable * MIB, count: 2 } });
    }
    contestants[`${batch} a batch, no blob files`] = tuned({ blobFiles: false });
  }
  const rates = await race(contestants, context.rounds, blocksPerSecond(workload.blocks));
  return [{ title: "RocksDB alone, by setting", series: Object.values(rates), figures: [] }];
};

const SETTINGS: readonly EngineSettings[] = [
  { workers: 1 },
  { workers: 2 },
  { tuning: { slabBytes: 3 * MIB } },
  { tuning: { slabBytes: 12 * MIB } },
  { tuning: { slabCount: 12 } },
  { tuning: { batchBytes: 32 * MIB } },
  { tuning: { logBytes: 1024 * MIB } },
];

/** Moves one of the engine's settings at a time away from its default. */
export const tuningSweep: Measure = async (context) => {
  const { genesis, pieces, blocks } = mainWorkload(context, context.sizes.importBlocks);
  const all = [{}, ...(context.sweep ?? SETTINGS)];
  const contestants = all.map((settings): [string, Contestant] => [
    JSON.stringify(settings),
    () =>
      inFolder(context, (datadir) =>
        withEngine(context, { datadir, genesis, ...settings }, (db) => importLap(db, pieces)),
      ),
  ]);
  const rates = await race(
    Object.fromEntries(contestants),
    context.rounds,
    blocksPerSecond(blocks),
  );
  return [{ title: "The engine, by setting", series: Object.values(rates), figures: [] }];
};
