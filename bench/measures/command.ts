import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Build, ownBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { inFolder, type Measure, ratioIfRun } from "../harness/measure.js";
import { blocksPerSecond, type Contestant, race } from "../harness/race.js";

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
