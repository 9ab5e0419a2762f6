import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { wholeNumber } from "../src/main/cli/define-command.js";
import { messageOf } from "../src/shared/errors.js";
import { type EngineSettings, readBuild } from "./harness/build.js";
import { drawChart } from "./harness/chart.js";
import { readFixtures } from "./harness/fixtures.js";
import type { Context, Findings } from "./harness/measure.js";
import { describeMachine, formatFindings, isMet } from "./harness/report.js";
import { SIZES } from "./harness/sizes.js";
import { importCommand, startUp } from "./measures/command.js";
import { diagnostics } from "./measures/diagnostics.js";
import { fileImport } from "./measures/files.js";
import { diskSpace, peakMemory, reopening } from "./measures/footprint.js";
import { gossip } from "./measures/gossip.js";
import { finalityStall, lateChain } from "./measures/growth.js";
import { importRate } from "./measures/import-rate.js";
import { fixtureChains, tinyProofs } from "./measures/in-memory.js";
import { liveBlock } from "./measures/live.js";
import { modules } from "./measures/modules.js";
import { network } from "./measures/network.js";
import { coldRebuild } from "./measures/rebuild.js";
import { baselines } from "./measures/references.js";
import { liveSlot } from "./measures/slot.js";
import { rocksDbSweep, tuningSweep } from "./measures/sweeps.js";
import { sync } from "./measures/sync.js";
import { verifierScaling } from "./measures/verifier.js";

/** Rows that share a measure are found in one race, of the contestants that they need. */
const ROWS = {
  fixtures: fixtureChains,
  rate: importRate,
  disk: importRate,
  rocksdb: importRate,
  threads: importRate,
  buffered: importRate,
  serve: importRate,
  baseline: baselines,
  live: liveBlock,
  files: fileImport,
  command: importCommand,
  start: startUp,
  memory: peakMemory,
  reopen: reopening,
  space: diskSpace,
  tiny: tinyProofs,
  verifier: verifierScaling,
  late: lateChain,
  stall: finalityStall,
  rebuild: coldRebuild,
  gossip,
  modules,
  sync,
  network,
  slot: liveSlot,
  diagnostics,
  "rocksdb-sweep": rocksDbSweep,
  "tuning-sweep": tuningSweep,
};

type Row = keyof typeof ROWS;

const NAMES = Object.keys(ROWS) as Row[];
const GROUPS: Record<string, Row[]> = {
  import: NAMES.filter((row) => ROWS[row] === importRate),
  footprint: ["memory", "reopen", "space"],
  "floor-sweep": ["rocksdb-sweep"],
};
const MAX_LONG_ROUNDS = 3;

interface Flags extends EngineSettings {
  readonly only: string[];
  readonly all?: boolean;
  readonly against?: string;
  readonly size: keyof typeof SIZES;
  readonly rounds?: number;
  readonly blocks?: number;
  readonly sweep?: EngineSettings[];
  readonly fixtures?: string;
  readonly dir: string;
  readonly inputs?: string;
  readonly chart?: string;
  readonly json?: boolean;
}

async function run(flags: Flags): Promise<void> {
  const folder = mkdtempSync(join(flags.dir, "verity-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  process.on("SIGINT", () => process.exit(130));
  const sizes = SIZES[flags.size];
  const rounds = Math.max(1, flags.rounds ?? sizes.rounds);
  const rows = flags.all ? NAMES : flags.only.flatMap((name) => GROUPS[name] ?? (name as Row));
  const context: Context = {
    sizes: { ...sizes, importBlocks: flags.blocks ?? sizes.importBlocks },
    rounds,
    longRounds: Math.min(rounds, MAX_LONG_ROUNDS),
    folder,
    inputs: flags.inputs ?? folder,
    fixtures: flags.fixtures === undefined ? undefined : await readFixtures(flags.fixtures),
    engine: { workers: flags.workers, tuning: flags.tuning },
    sweep: flags.sweep,
    against: flags.against === undefined ? undefined : await readBuild(flags.against),
    rows: new Set(rows),
  };
  const machine = describeMachine();
  const out = flags.json ? process.stderr : process.stdout;
  out.write(`${machine}\n${context.fixtures?.summary ?? "Generated chains"}\n\n`);

  const results: (Findings & { rows: Row[] })[] = [];
  for (const measure of new Set(rows.map((row) => ROWS[row]))) {
    const findings = await measure(context);
    for (const found of findings) {
      out.write(`${formatFindings(found)}\n`);
      results.push({
        rows: rows.filter((row) => ROWS[row] === measure),
        ...found,
        figures: found.figures.map((figure) => ({ ...figure, met: isMet(figure) })),
      });
    }
    if (flags.chart && measure === importRate && findings[0])
      writeFileSync(flags.chart, drawChart(findings[0], machine));
  }
  if (flags.json) process.stdout.write(`${JSON.stringify({ machine, results })}\n`);
}

await new Command("npm run bench --")
  .description("Races verity-db against references. By default it measures the import rate.")
  .addOption(
    new Option(
      "--only <ROW...>",
      "measure these rows; import is rate to serve, and footprint memory to space",
    )
      .choices([...NAMES, ...Object.keys(GROUPS)])
      .default(["fixtures", "import"]),
  )
  .option("--all", "measure every row")
  .option("--against <DIR>", "race the built checkout in DIR as the release")
  .addOption(
    new Option("--size <SIZE>", "tiny only shows that the harness runs")
      .choices(Object.keys(SIZES))
      .default("full"),
  )
  .option(
    "--rounds <N>",
    "how often each contestant runs (default: 5; for a long chain at most 3)",
    wholeNumber,
  )
  .option("--blocks <N>", "the length of the chain to import (default: 6000)", wholeNumber)
  .option("--workers <N>", "the engine's worker threads", wholeNumber)
  .option("--tuning <JSON>", "overrides of the engine's tuning", (text) => JSON.parse(text))
  .option("--sweep <JSON>", 'what tuning-sweep tries, such as [{"workers":2}]', (text) =>
    JSON.parse(text),
  )
  .option("--fixtures <FILE>", "a tarball: leanSpec's fixtures, or a chain folder")
  .option("--dir <DIR>", "a folder on the disk to measure", tmpdir())
  .addOption(
    new Option("--inputs <DIR>", "keep generated response files here for the next run").conflicts(
      "fixtures",
    ),
  )
  .option("--chart <FILE>", "draw the import rates as SVG")
  .option("--json", "print the results as one JSON value")
  .addHelpText(
    "after",
    "\nExample:\n  npm run bench -- --only import live --against ../release --rounds 3",
  )
  .action(run)
  .parseAsync()
  .catch((error: unknown) => {
    process.stderr.write(`error: ${messageOf(error)}\n`);
    process.exitCode = 1;
  });
