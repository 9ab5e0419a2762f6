import { MIB } from "../../src/shared/constants.js";
import { importLap, withEngine } from "../harness/engine.js";
import { type Context, inFolder, type Measure } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, race } from "../harness/race.js";
import { blocksOf, mainWorkload } from "../harness/workload.js";
import { floorContestant, readyGroups } from "./import-rate.js";

/** Looks for the settings in which RocksDB alone is fastest. */
export const floorSweep: Measure = async (context) => {
  const workload = mainWorkload(context, context.sizes.importBlocks);
  const blocks = [...blocksOf(workload)];
  const contestants: Record<string, Contestant> = {};
  for (const batch of [40, 80]) {
    const groups = readyGroups(workload, blocks, batch);
    for (const memtable of [16, 64, 128]) {
      contestants[`${batch} a batch, ${memtable} MiB memtables`] = floorContestant(
        context,
        groups,
        { proofMemtableBytes: memtable * MIB },
      );
    }
    contestants[`${batch} a batch, no blob files`] = floorContestant(context, groups, {
      blobFiles: false,
    });
  }
  const rates = await race(contestants, context.rounds, blocksPerSecond(workload.blocks));
  return [{ title: "The floor, by setting", series: Object.values(rates), figures: [] }];
};

const SETTINGS: Record<string, Context["engine"]> = {
  defaults: {},
  "workers 0": { workers: 0 },
  "workers 2": { workers: 2 },
  "slabBytes 12 MiB": { tuning: { slabBytes: 12 * MIB } },
  "slabCount 12": { tuning: { slabCount: 12 } },
  "batchBytes 32 MiB": { tuning: { batchBytes: 32 * MIB } },
  "proofMemtableBytes 8 MiB": { tuning: { proofMemtableBytes: 8 * MIB } },
  "proofMemtableBytes 64 MiB": { tuning: { proofMemtableBytes: 64 * MIB } },
  "proofMemtableCount 3": { tuning: { proofMemtableCount: 3 } },
  "logBytes 1 GiB": { tuning: { logBytes: 1024 * MIB } },
  "blobFiles false": { tuning: { blobFiles: false } },
};

/** Moves one of the engine's settings at a time away from its default. */
export const tuningSweep: Measure = async (context) => {
  const { genesis, pieces, blocks } = mainWorkload(context, context.sizes.importBlocks);
  const contestants = Object.entries(SETTINGS).map(([name, settings]): [string, Contestant] => [
    name,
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
