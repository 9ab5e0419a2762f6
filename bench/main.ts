import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { wholeNumber } from "../src/main/cli/define.js";
import { messageOf } from "../src/shared/errors.js";
import { drawChart } from "./harness/chart.js";
import { readFixtures } from "./harness/fixtures.js";
import type { Context, Findings } from "./harness/measure.js";
import { describeMachine, formatFindings, isMet } from "./harness/report.js";
import { SIZES } from "./harness/sizes.js";
import { footprint } from "./measures/footprint.js";
import { finalityStall, lateChain } from "./measures/growth.js";
import { importRate } from "./measures/import-rate.js";
import { fixtureChains, tinyProofs } from "./measures/in-memory.js";
import { liveBlock } from "./measures/live.js";
import { modules } from "./measures/modules.js";
import { coldRebuild } from "./measures/rebuild.js";
import { floorSweep, tuningSweep } from "./measures/sweeps.js";
import { verifierScaling } from "./measures/verifier.js";

const MEASURES = {
  fixtures: fixtureChains,
  import: importRate,
  tiny: tinyProofs,
  verifier: verifierScaling,
  late: lateChain,
  stall: finalityStall,
  rebuild: coldRebuild,
  live: liveBlock,
  modules,
  footprint,
  "floor-sweep": floorSweep,
  "tuning-sweep": tuningSweep,
};

type MeasureName = keyof typeof MEASURES;

interface Flags {
  readonly only?: MeasureName[];
  readonly all?: boolean;
  readonly size: keyof typeof SIZES;
  readonly rounds?: number;
  readonly blocks?: number;
  readonly workers?: number;
  readonly tuning?: Context["engine"]["tuning"];
  readonly fixtures?: string;
  readonly dir: string;
  readonly chart?: string;
  readonly json?: boolean;
}

const NAMES = Object.keys(MEASURES) as MeasureName[];

async function run(flags: Flags): Promise<void> {
  const folder = mkdtempSync(join(flags.dir, "verity-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  process.on("SIGINT", () => process.exit(130));
  const sizes = SIZES[flags.size];
  const context: Context = {
    sizes: { ...sizes, importBlocks: flags.blocks ?? sizes.importBlocks },
    rounds: Math.max(1, flags.rounds ?? sizes.rounds),
    folder,
    fixtures: flags.fixtures === undefined ? undefined : await readFixtures(flags.fixtures),
    engine: { workers: flags.workers, tuning: flags.tuning },
  };
  const machine = describeMachine();
  const out = flags.json ? process.stderr : process.stdout;
  out.write(`${machine}\n${context.fixtures?.summary ?? "Generated chains"}\n\n`);

  const results: (Findings & { measure: MeasureName })[] = [];
  for (const measure of flags.only ?? (flags.all ? NAMES : (["fixtures", "import"] as const))) {
    const findings = await MEASURES[measure](context);
    for (const found of findings) {
      out.write(`${formatFindings(found)}\n`);
      results.push({
        measure,
        ...found,
        figures: found.figures.map((figure) => ({ ...figure, met: isMet(figure) })),
      });
    }
    if (flags.chart && measure === "import" && findings[0])
      writeFileSync(flags.chart, drawChart(findings[0], machine));
  }
  if (flags.json) process.stdout.write(`${JSON.stringify({ machine, results })}\n`);
}

await new Command("npm run bench --")
  .description("Races verity-db against references. By default it measures the import rate.")
  .addOption(new Option("--only <MEASURE...>", "run these measures").choices(NAMES))
  .option("--all", "run every measure")
  .addOption(
    new Option("--size <SIZE>", "tiny only shows that the harness runs")
      .choices(Object.keys(SIZES))
      .default("full"),
  )
  .option("--rounds <N>", "how often each contestant runs (default: 5)", wholeNumber)
  .option("--blocks <N>", "the length of the chain to import (default: 6000)", wholeNumber)
  .option("--workers <N>", "the engine's worker threads", wholeNumber)
  .option("--tuning <JSON>", "overrides of the engine's tuning", (text) => JSON.parse(text))
  .option("--fixtures <FILE>", "a tarball: leanSpec's fixtures, or a chain folder")
  .option("--dir <DIR>", "a folder on the disk to measure", tmpdir())
  .option("--chart <FILE>", "draw the import rates as SVG")
  .option("--json", "print the results as one JSON value")
  .addHelpText("after", "\nExample:\n  npm run bench -- --only import live --rounds 3")
  .action(run)
  .parseAsync()
  .catch((error: unknown) => {
    process.stderr.write(`error: ${messageOf(error)}\n`);
    process.exitCode = 1;
  });
