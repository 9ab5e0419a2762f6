import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Build, ownBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { runChild } from "../harness/child.js";
import { inFolder, type Measure, ratio, ratioIfRun } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, milliseconds, race } from "../harness/race.js";

async function run({ command }: Build, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(process.execPath, [command, ...args])).stdout;
}

/** From the start of the process to its end. The command line takes `--workers`, but no tuning. */
export const importCommand: Measure = async (context) => {
  const { against, sizes } = context;
  const { genesis, files } = await chainFiles(context, sizes.commandBlocks);
  const importing =
    (build: Build): Contestant =>
    () =>
      inFolder(context, async (folder) => {
        const flags = ["--datadir", join(folder, "data"), "--json"];
        await run(build, "init", "--genesis", genesis, ...flags);
        const { workers } = build.settings;
        if (workers !== undefined) flags.push("--workers", String(workers));
        const startedMs = performance.now();
        const { imported, head } = JSON.parse(await run(build, "import", ...flags, ...files));
        const elapsedMs = performance.now() - startedMs;
        if (imported !== sizes.commandBlocks) throw new Error(`only ${imported} were imported`);
        return { elapsedMs, outcome: head.root };
      });
  const contestants: Record<string, Contestant> = {
    "verity-db": importing(ownBuild(context.engine)),
    ...(against && { release: importing(against) }),
  };
  const rates = await race(contestants, context.longRounds, blocksPerSecond(sizes.commandBlocks));
  return [
    {
      title: `verity-db import of ${sizes.commandBlocks} blocks from files, the whole process`,
      series: Object.values(rates),
      figures: ratioIfRun(rates["verity-db"], rates.release, { atLeast: 2.5 }),
    },
  ];
};

/** Each lap is short, so it gets this many for each round of the other measures. */
const STARTS_PER_ROUND = 4;

export const startUp: Measure = async (context) => {
  const build = ownBuild(context.engine);
  const { genesis, files } = await chainFiles(context, context.sizes.fileBlocks);
  return inFolder(context, async (datadir) => {
    await run(build, "init", "--datadir", datadir, "--genesis", genesis);
    await run(build, "import", "--datadir", datadir, ...files);
    const starting =
      (...args: string[]): Contestant =>
      async () => ({ elapsedMs: runChild(new URL("start-child.js", import.meta.url), args) });
    const times = await race(
      {
        "node -e 0": starting("-e", "0"),
        "--version": starting(build.command, "--version"),
        status: starting(build.command, "status", "--datadir", datadir),
      },
      STARTS_PER_ROUND * context.rounds,
      milliseconds,
    );
    const figures = [
      ratio(times["--version"], times["node -e 0"], { atMost: 2 }),
      ratio(times.status, times["node -e 0"], { atMost: 4.5 }),
    ];
    const title = `A short command, on a datadir of ${context.sizes.fileBlocks} blocks`;
    return [{ title, series: Object.values(times), figures }];
  });
};
