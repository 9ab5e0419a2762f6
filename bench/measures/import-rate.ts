import { monitorEventLoopDelay } from "node:perf_hooks";
import { type Database, encodeBlocksByRangeRequest } from "../../src/index.js";
import { MAX_REQUEST_BLOCKS } from "../../src/shared/constants.js";
import { type Build, type EngineSettings, ownBuild, withBuild } from "../harness/build.js";
import { outcomeOf, timeImport } from "../harness/engine.js";
import {
  type Context,
  type Figure,
  type Findings,
  inFolder,
  type Measure,
  medianOf,
  rateAllowedBy,
  ratioIfRun,
} from "../harness/measure.js";
import {
  blocksPerSecond,
  type Contestant,
  Notes,
  race,
  type Series,
  timed,
} from "../harness/race.js";
import { keepReleaseRate } from "../harness/release-rate.js";
import { bytesWritten, processCpuMs, threadCpuMs } from "../harness/usage.js";
import { blocksOf, mainWorkload, type Workload } from "../harness/workload.js";
import { alignedRuns, HAS_DIRECT_IO } from "../reference/plain-file.js";
import { plainFile, rocksDbAlone } from "./references.js";

type Kind = "thread" | "process" | "delay" | "written" | "serving";

const OURS = "verity-db";
const DISK = "disk, direct I/O";
const ROCKSDB = "RocksDB alone";
const ONE_THREAD = "one thread";
const RELEASE = "release";
const BUFFERED = "verity-db, buffered";
const BUFFERED_DISK = "disk, buffered";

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

function importer(
  context: Context,
  { genesis, pieces, blocks }: Workload,
  build: Build,
  note: (kind: Kind, value: number) => void,
): Contestant {
  const bytes = pieces.reduce((sum, piece) => sum + piece.length, 0);
  return () =>
    inFolder(context, async (datadir) => {
      // From opening to closing, so that writes which are merely put off count too.
      const writtenBefore = bytesWritten();
      const lap = await withBuild(build, { datadir, genesis, serveAllProofs: true }, async (db) => {
        const delay = monitorEventLoopDelay({ resolution: 1 });
        const threadMs = threadCpuMs();
        const processMs = processCpuMs();
        delay.enable();
        const elapsedMs = await timeImport(db, pieces);
        delay.disable();
        note("thread", (1000 * (threadCpuMs() - threadMs)) / blocks);
        note("process", (1000 * (processCpuMs() - processMs)) / blocks);
        note("delay", delay.percentile(99) / 1e6);
        if (context.rows.has("serve")) note("serving", await serveRate(db));
        return { elapsedMs, outcome: await outcomeOf(db) };
      });
      note("written", (bytesWritten() - writtenBefore) / bytes);
      return lap;
    });
}

/** Those that the chosen rows need, in the order of the chart. */
function contestantsOf(
  context: Context,
  workload: Workload,
  notes: Notes<Kind>,
): Record<string, Contestant> {
  const { rows, against, engine } = context;
  const all: Record<string, Contestant> = {};
  const enter = (name: string, build: Build): void => {
    all[name] = importer(context, workload, build, (kind, value) => notes.add(kind, name, value));
  };
  const runs = rows.has("disk") || rows.has("buffered") ? alignedRuns(blocksOf(workload)) : [];
  const buffered: EngineSettings = { tuning: { directIo: false } };

  if (rows.has("disk") && HAS_DIRECT_IO) all[DISK] = plainFile(context, runs, true);
  if (rows.has("rocksdb")) all[ROCKSDB] = rocksDbAlone(context, workload, blocksOf(workload))();
  if (rows.has("threads")) enter(ONE_THREAD, ownBuild(engine, { workers: 0 }));
  enter(OURS, ownBuild(engine));
  if (against && (rows.has("rate") || rows.has("serve"))) enter(RELEASE, against);
  if (rows.has("buffered")) {
    enter(BUFFERED, ownBuild(engine, buffered));
    all[BUFFERED_DISK] = plainFile(context, runs, false);
  }
  return all;
}

function costsOf(notes: Notes<Kind>): Findings[] {
  const section = (
    title: string,
    series: Record<string, Series>,
    judge: (ours: Series, all: Record<string, Series>) => Figure[],
  ): Findings[] =>
    series[OURS]
      ? [{ title, series: Object.values(series), figures: judge(series[OURS], series) }]
      : [];
  return [
    ...section("CPU time of the main thread", notes.series("thread", "µs/block"), (ours, all) => [
      ...ratioIfRun(ours, all[ONE_THREAD], { atMost: 0.5 }),
      rateAllowedBy(ours),
    ]),
    ...section("CPU time of all threads", notes.series("process", "µs/block"), () => []),
    ...section("Event-loop delay, p99", notes.series("delay", "ms"), (ours) => [
      medianOf(ours, { atMost: 20 }),
    ]),
    ...section("Bytes written for each byte imported", notes.series("written", "×"), (ours) => [
      medianOf(ours, { atMost: 1.1 }),
    ]),
    ...section("Serving one range", notes.series("serving", "blocks/s"), (ours, all) => [
      ...ratioIfRun(ours, all[RELEASE], { atLeast: 2.5 }),
      ...ratioIfRun(all[BUFFERED], all[RELEASE]),
    ]),
  ];
}

export const importRate: Measure = async (context) => {
  const workload = mainWorkload(context, context.sizes.importBlocks);
  const notes = new Notes<Kind>();
  const contestants = contestantsOf(context, workload, notes);
  const rates = await race(contestants, context.rounds, blocksPerSecond(workload.blocks));
  if (rates[RELEASE]) keepReleaseRate(context, rates[RELEASE]);
  return [
    {
      title: `Import of ${workload.blocks} blocks, until all is on disk`,
      series: Object.values(rates),
      figures: [
        ...ratioIfRun(rates[OURS], rates[DISK], { atLeast: 0.8 }),
        ...ratioIfRun(rates[OURS], rates[ROCKSDB]),
        ...ratioIfRun(rates[OURS], rates[RELEASE], { atLeast: 2.75 }),
        ...ratioIfRun(rates[BUFFERED], rates[RELEASE]),
        ...ratioIfRun(rates[BUFFERED], rates[BUFFERED_DISK]),
      ],
    },
    ...costsOf(notes),
  ];
};
