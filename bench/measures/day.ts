import { execFile } from "node:child_process";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import { timePlainFile } from "../../src/main/testing/bench/disk-limit.js";
import { formatFigure } from "../../src/main/testing/bench/machine.js";
import {
  blocksPerSecond,
  type Contestant,
  milliseconds,
  race,
  timed,
} from "../../src/main/testing/bench/race.js";
import { type Build, ownBuild } from "../harness/build.js";
import { type ChainFiles, chainFiles } from "../harness/chain-files.js";
import { copyFiles } from "../harness/copy-files.js";
import { withEngine } from "../harness/engine.js";
import {
  type Context,
  type Findings,
  inFolder,
  type Measure,
  ratio,
  ratioIfRun,
} from "../harness/measure.js";
import { Notes } from "../harness/notes.js";
import { type CommandRun, runCommand } from "../harness/run-command.js";
import { piecesOf, tinyChain } from "../harness/workload.js";

// The commands that move a day's blocks, each from the start of its process to the end.

const OURS = "verity-db";
const RELEASE = "release";
const PIPED = "verity-db, from a pipe";
const DISK = "plain file";
const PIPE = "bare pipe";

type Usage = "CPU time of all threads" | "CPU time of the main thread" | "Peak memory";

function noteUsage(notes: Notes<Usage>, name: string, run: CommandRun): void {
  notes.add("CPU time of all threads", name, run.cpuMs);
  notes.add("CPU time of the main thread", name, run.mainThreadMs ?? Number.NaN);
  notes.add("Peak memory", name, (run.peakBytes ?? Number.NaN) / 1e6);
}

function usageFindings(notes: Notes<Usage>, kinds: readonly Usage[]): Findings[] {
  return kinds.map((title) => {
    const series = notes.series(title, title === "Peak memory" ? "MB" : "ms");
    return {
      title,
      series: Object.values(series),
      figures: ratioIfRun(series[OURS], series[RELEASE]),
    };
  });
}

async function importInto(
  datadir: string,
  build: Build,
  { genesis, files }: ChainFiles,
  isPiped = false,
): Promise<CommandRun> {
  await runCommand(build, ["init", "--datadir", datadir, "--genesis", genesis]);
  const { workers } = build.settings;
  const flags = [
    "--datadir",
    datadir,
    ...(workers === undefined ? [] : ["--workers", String(workers)]),
  ];
  return isPiped
    ? runCommand(build, ["import", ...flags, "-"], files)
    : runCommand(build, ["import", ...flags, ...files]);
}

export const importDay: Measure = async (context) => {
  const { against, engine, sizes } = context;
  const input = await chainFiles(context, sizes.dayBlocks);
  const fileSizes = await Promise.all(input.files.map(async (file) => (await stat(file)).size));
  const sizeBytes = fileSizes.reduce((sum, size) => sum + size);
  const notes = new Notes<Usage>();
  const importing =
    (name: string, build: Build): Contestant =>
    () =>
      inFolder(context, async (datadir) => {
        const run = await importInto(datadir, build, input, name === PIPED);
        noteUsage(notes, name, run);
        return {
          elapsedMs: run.elapsedMs,
          outcome: JSON.stringify([run.json.imported, run.json.head]),
        };
      });
  const contestants: Record<string, Contestant> = {
    [OURS]: importing(OURS, ownBuild(engine)),
    ...(against && { [RELEASE]: importing(RELEASE, against) }),
    [PIPED]: importing(PIPED, ownBuild(engine)),
    [PIPE]: async () => ({
      elapsedMs: await timed(() =>
        promisify(execFile)("sh", ["-c", 'cat "$@" | cat >/dev/null', "sh", ...input.files]),
      ),
    }),
    [DISK]: () =>
      inFolder(context, async (folder) => ({
        elapsedMs: await timePlainFile(join(folder, "blocks"), sizeBytes),
      })),
  };
  const rates = await race(contestants, context.rounds, blocksPerSecond(sizes.dayBlocks));
  return [
    {
      title: `verity-db import of ${sizes.dayBlocks} blocks, ${formatFigure(sizeBytes / 1e6)} MB`,
      series: Object.values(rates),
      figures: [
        ...ratioIfRun(rates[OURS], rates[RELEASE]),
        ...ratioIfRun(rates[OURS], rates[DISK]),
        ...ratioIfRun(rates[PIPED], rates[OURS]),
        ...ratioIfRun(rates[PIPED], rates[PIPE]),
      ],
    },
    ...usageFindings(notes, [
      "CPU time of all threads",
      "CPU time of the main thread",
      "Peak memory",
    ]),
  ];
};

/** Runs a command on a datadir. `args` may name a new path in the folder that they get. */
function commandOn(context: Context, datadir: string, notes: Notes<Usage>) {
  return (name: string, args: (folder: string) => string[] = () => []): Contestant =>
    () =>
      inFolder(context, async (folder) => {
        const run = await runCommand(ownBuild(context.engine), [
          name,
          "--datadir",
          datadir,
          ...args(folder),
        ]);
        noteUsage(notes, name, run);
        return { elapsedMs: run.elapsedMs };
      });
}

export const bulkOfDay: Measure = (context) =>
  inFolder(context, async (datadir) => {
    await importInto(
      datadir,
      ownBuild(context.engine),
      await chainFiles(context, context.sizes.dayBlocks),
    );
    const notes = new Notes<Usage>();
    const command = commandOn(context, datadir, notes);
    const rates = await race(
      {
        verify: command("verify"),
        "direct read": async () => ({ elapsedMs: await timed(() => copyFiles(datadir)) }),
        export: command("export", (folder) => ["--out", join(folder, "blocks")]),
        backup: command("backup", (folder) => [join(folder, "copy")]),
        "direct copy": () =>
          inFolder(context, async (folder) => ({
            elapsedMs: await timed(() => copyFiles(datadir, folder)),
          })),
      },
      context.rounds,
      blocksPerSecond(context.sizes.dayBlocks),
    );
    const figures = [
      ratio(rates.verify, rates["direct read"]),
      ratio(rates.export, rates["direct copy"]),
      ratio(rates.backup, rates["direct copy"]),
    ];
    const title = `The bulk commands on ${context.sizes.dayBlocks} blocks, and the same files with direct I/O`;
    return [
      { title, series: Object.values(rates), figures },
      ...usageFindings(notes, ["Peak memory"]),
    ];
  });

export const bulkOfLongChain: Measure = (context) =>
  inFolder(context, async (datadir) => {
    const slots = context.sizes.lastSlot;
    const chain = tinyChain({ slots });
    await withEngine(context, { datadir, genesis: chain.genesis }, (db) =>
      importAll(db, piecesOf(chain.blocks())),
    );
    const notes = new Notes<Usage>();
    const command = commandOn(context, datadir, notes);
    const contestants = {
      verify: command("verify"),
      backup: command("backup", (folder) => [join(folder, "copy")]),
    };
    const times = await race(contestants, context.longRounds, milliseconds);
    const title = `The bulk commands at slot ${slots}, with tiny proofs`;
    return [
      { title, series: Object.values(times), figures: [] },
      ...usageFindings(notes, ["Peak memory"]),
    ];
  });
