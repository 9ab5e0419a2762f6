import { type Contestant, milliseconds, race } from "../../src/main/testing/bench/race.js";
import { ownBuild } from "../harness/build.js";
import { chainFiles } from "../harness/chain-files.js";
import { runChild } from "../harness/child.js";
import { inFolder, type Measure, ratio } from "../harness/measure.js";
import { runCommand } from "../harness/run-command.js";

/** Each lap is short, so it gets this many for each round of the other measures. */
const STARTS_PER_ROUND = 4;

export const startUp: Measure = async (context) => {
  const build = ownBuild(context.engine);
  const { genesis, files } = await chainFiles(context, context.sizes.fileBlocks);
  return inFolder(context, async (datadir) => {
    await runCommand(build, ["init", "--datadir", datadir, "--genesis", genesis]);
    await runCommand(build, ["import", "--datadir", datadir, ...files]);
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
      ratio(times["--version"], times["node -e 0"]),
      ratio(times.status, times["node -e 0"]),
    ];
    const title = `A short command, on a datadir of ${context.sizes.fileBlocks} blocks`;
    return [{ title, series: Object.values(times), figures }];
  });
};
