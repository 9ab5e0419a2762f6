import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { wholeNumber } from "../src/main/cli/define-command.js";
import { describeMachine } from "../src/main/testing/bench/machine.js";
import { messageOf } from "../src/shared/errors.js";
import { type EngineSettings, readBuild } from "./harness/build.js";
import type { Context, Findings } from "./harness/measure.js";
import { formatFindings } from "./harness/report.js";
import { SIZES } from "./harness/sizes.js";
import { bulkOfDay, bulkOfLongChain, importDay } from "./measures/day.js";
import { diagnostics } from "./measures/diagnostics.js";
import { gap } from "./measures/gap.js";
import { gossip } from "./measures/gossip.js";
import { finalityStall, lateChain } from "./measures/growth.js";
import { modules } from "./measures/modules.js";
import { network } from "./measures/network.js";
import { reopening } from "./measures/reopen.js";
import { liveSlot } from "./measures/slot.js";
import { startUp } from "./measures/start.js";
import { sync } from "./measures/sync.js";
import { verifierScaling } from "./measures/verifier.js";

// The measurements that guide work on the engine. `verity-db bench` has those that its users want.

const MEASURES = {
  import: importDay,
  bulk: bulkOfDay,
  long: bulkOfLongChain,
  start: startUp,
  reopen: reopening,
  gap,
  verifier: verifierScaling,
  late: lateChain,
  stall: finalityStall,
  gossip,
  modules,
  sync,
  network,
  slot: liveSlot,
  diagnostics,
};

type Name = keyof typeof MEASURES;

const NAMES = Object.keys(MEASURES) as Name[];
const MAX_LONG_ROUNDS = 3;

interface Flags extends EngineSettings {
  readonly only: Name[];
  readonly all?: boolean;
  readonly against?: string;
  readonly size: keyof typeof SIZES;
  readonly rounds?: number;
  readonly dir: string;
  readonly inputs?: string;
  readonly json?: boolean;
}

async function run(flags: Flags): Promise<void> {
  const folder = mkdtempSync(join(flags.dir, "verity-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  process.on("SIGINT", () => process.exit(130));
  const sizes = SIZES[flags.size];
  const rounds = Math.max(1, flags.rounds ?? sizes.rounds);
  const context: Context = {
    sizes,
    rounds,
    longRounds: Math.min(rounds, MAX_LONG_ROUNDS),
    folder,
    inputs: flags.inputs ?? folder,
    engine: { workers: flags.workers, tuning: flags.tuning },
    against: flags.against === undefined ? undefined : await readBuild(flags.against),
  };
  const machine = describeMachine();
  const out = flags.json ? process.stderr : process.stdout;
  out.write(`${machine}\n\n`);

  const results: Partial<Record<Name, Findings[]>> = {};
  for (const name of flags.all ? NAMES : flags.only) {
    const findings = await MEASURES[name](context);
    for (const found of findings) out.write(`${formatFindings(found)}\n`);
    results[name] = findings;
  }
  if (flags.json) process.stdout.write(`${JSON.stringify({ machine, results })}\n`);
}

await new Command("npm run bench --")
  .description("Measures this checkout against the disk, the wire, or another build.")
  .addOption(new Option("--only <NAME...>", "what to measure").choices(NAMES).default(["import"]))
  .option("--all", "measure everything")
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
  .option("--workers <N>", "the engine's worker threads", wholeNumber)
  .option("--tuning <JSON>", "overrides of the engine's tuning", (text) => JSON.parse(text))
  .option("--dir <DIR>", "a folder on the disk to measure", tmpdir())
  .option("--inputs <DIR>", "keep generated response files here for the next run")
  .option("--json", "print the results as one JSON value")
  .addHelpText(
    "after",
    "\nExample:\n  npm run bench -- --only import bulk --against ../release --rounds 3",
  )
  .action(run)
  .parseAsync()
  .catch((error: unknown) => {
    process.stderr.write(`error: ${messageOf(error)}\n`);
    process.exitCode = 1;
  });
