import { monitorEventLoopDelay } from "node:perf_hooks";
import { type Database, encodeBlocksByRangeRequest } from "../../src/index.js";
import type { RocksDbTuning } from "../../src/main/backend/rocksdb/options.js";
import { MAX_REQUEST_BLOCKS, MIB } from "../../src/shared/constants.js";
import { outcomeOf as engineOutcome, timeImport, withEngine } from "../harness/engine.js";
import { type Context, inFolder, type Measure, ratio } from "../harness/measure.js";
import {
  blocksPerSecond,
  type Contestant,
  race,
  type Series,
  seriesOf,
  timed,
} from "../harness/race.js";
import { blocksOf, mainWorkload, type Workload } from "../harness/workload.js";
import {
  groupsOf,
  outcomeOf,
  withPlainFile,
  withRocksDb,
  writeInTurn,
  writeOverlapped,
} from "../reference/importers.js";
import { type RowGroup, RowMaker } from "../reference/rows.js";

export interface FloorSetting {
  readonly blocksPerBatch: number;
  readonly tuning: Partial<RocksDbTuning>;
}

/** The references pay nothing for a quick restart or for low memory. */
const UNSPARING = { logBytes: 2 ** 40, proofMemtableCount: 3 };

/** The best of `--only floor-sweep`. */
const FLOOR: FloorSetting = { blocksPerBatch: 80, tuning: { proofMemtableBytes: 128 * MIB } };

/** The rows, made beforehand, so that writing them takes no decoding or checking. */
export function readyGroups(
  { anchorState }: Workload,
  blocks: readonly Buffer[],
  blocksPerBatch: number,
): RowGroup[] {
  return [...groupsOf(new RowMaker(anchorState), blocks, blocksPerBatch)];
}

export function floorContestant(
  context: Context,
  groups: readonly RowGroup[],
  tuning: FloorSetting["tuning"],
): Contestant {
  return () =>
    inFolder(context, (folder) =>
      withRocksDb(folder, { ...UNSPARING, ...tuning }, async (backend) => ({
        elapsedMs: await timed(() => writeOverlapped(backend, groups)),
      })),
    );
}

function baselineContestant(context: Context, workload: Workload, grouped: boolean): Contestant {
  return () =>
    inFolder(context, (folder) =>
      withRocksDb(folder, { ...UNSPARING, ...FLOOR.tuning }, async (backend) => {
        const maker = new RowMaker(workload.anchorState);
        const groups = groupsOf(maker, blocksOf(workload), grouped ? FLOOR.blocksPerBatch : 1);
        const elapsedMs = await timed(() =>
          (grouped ? writeOverlapped : writeInTurn)(backend, groups),
        );
        return { elapsedMs, outcome: outcomeOf(maker) };
      }),
    );
}

/** The oldest range, which by now lies in files and not in a memtable. */
async function serveRate(db: Database): Promise<number> {
  const from = db.status().servedFromSlot || 1;
  const expected = (await db.getCanonicalBlocks(from, from + MAX_REQUEST_BLOCKS - 1)).length;
  let served = 0;
  const elapsedMs = await timed(async () => {
    for await (const chunk of db.serve.blocksByRange(
      encodeBlocksByRangeRequest(from, MAX_REQUEST_BLOCKS),
    )) {
      if (chunk[0] === 0) served++;
    }
  });
  if (served !== expected) throw new Error(`${served} of ${expected} blocks were served`);
  return (1000 * served) / elapsedMs;
}

export const importRate: Measure = async (context) => {
  const workload = mainWorkload(context, context.sizes.importBlocks);
  const groups = readyGroups(workload, [...blocksOf(workload)], FLOOR.blocksPerBatch);
  const asides = { busy: [] as number[], delay: [] as number[], serving: [] as number[] };

  const engine: Contestant = () =>
    inFolder(context, (datadir) =>
      withEngine(
        context,
        { datadir, genesis: workload.genesis, serveAllProofs: true },
        async (db) => {
          const delay = monitorEventLoopDelay({ resolution: 1 });
          const before = performance.eventLoopUtilization();
          delay.enable();
          const elapsedMs = await timeImport(db, workload.pieces);
          delay.disable();
          asides.busy.push(100 * performance.eventLoopUtilization(before).utilization);
          asides.delay.push(delay.percentile(99) / 1e6);
          asides.serving.push(await serveRate(db));
          return { elapsedMs, outcome: await engineOutcome(db) };
        },
      ),
    );
  const disk: Contestant = () =>
    inFolder(context, (folder) =>
      withPlainFile(folder, async (file) => ({
        elapsedMs: await timed(() => writeOverlapped(file, groups)),
      })),
    );

  const rates = await race(
    {
      disk,
      floor: floorContestant(context, groups, FLOOR.tuning),
      "verity-db": engine,
      "baseline, grouped": baselineContestant(context, workload, true),
      baseline: baselineContestant(context, workload, false),
    },
    context.rounds,
    blocksPerSecond(workload.blocks),
  );
  const ours = rates["verity-db"];
  const busy = seriesOf("main thread busy", "%", asides.busy);
  const delay = seriesOf("event-loop delay, p99", "ms", asides.delay);
  const serving = seriesOf("serving by range", "blocks/s", asides.serving);
  const atMost = ({ name, median, unit }: Series, bound: number) => ({
    name,
    value: median,
    unit,
    atMost: bound,
  });
  return [
    {
      title: `Import of ${workload.blocks} blocks, until all is on disk`,
      series: Object.values(rates),
      figures: [
        ratio(ours, rates.floor, { atLeast: 0.9 }),
        ratio(ours, rates.baseline, { atLeast: 2.75 }),
        ratio(ours, rates["baseline, grouped"]),
      ],
    },
    {
      title: "During and after that import",
      series: [busy, delay, serving],
      figures: [atMost(busy, 25), atMost(delay, 20), ratio(serving, ours, { atLeast: 2 })],
    },
  ];
};
