import { type Command, InvalidArgumentError } from "commander";
import { type GenerateOptions, generateChain } from "../../testing/generate/generate-chain.js";
import { writeChain } from "../../testing/generate/write-chain.js";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import { formatBytes, formatCount, type Report } from "../format-report.js";
import { ProgressBar } from "../progress-bar.js";

type Stalls = NonNullable<GenerateOptions["stalls"]>;

interface GenerateFlags extends Omit<GenerateOptions, "stalls"> {
  readonly out: string;
  readonly stall?: Stalls;
}

function rate(text: string): number {
  if (/^(0?\.\d+|[01](\.0*)?)$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a number from 0 to 1, such as 0.05.");
}

function addStall(text: string, earlier: Stalls = []): Stalls {
  const [, from, to] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  if (from && to) return [...earlier, { from: Number(from), to: Number(to) }];
  throw new InvalidArgumentError("Expected two slots, such as 100-300.");
}

async function generate({ out, stall, ...options }: GenerateFlags): Promise<Report> {
  const chain = generateChain({ ...options, stalls: stall });
  const bar = new ProgressBar(options.slots);
  const written = await writeChain(chain, out, ({ slot }) =>
    bar.update(slot, `slot ${slot}`),
  ).finally(() => bar.stop());
  return {
    json: written,
    text: `Wrote ${formatCount(written.blocks)} blocks (${formatBytes(written.bytes)}) to ${out}`,
  };
}

export function addGenerate(program: Command): void {
  defineCommand(program, {
    usage: "generate",
    summary: "write a valid chain with random proofs, as config.yaml and ranges/",
    example: "generate --out ./chain --slots 500 --fork-rate 0.05 --stall 100-200",
  })
    .requiredOption("--out <DIR>", "a new or empty directory")
    .requiredOption("--slots <N>", "the last slot", wholeNumber)
    .option("--validators <N>", "the size of the registry (default: 64)", wholeNumber)
    .option("--proof-bytes <N>", "the size of every proof (default: 155 to 236 KB)", wholeNumber)
    .option("--seed <N>", "the same seed gives the same bytes (default: 1)", wholeNumber)
    .option("--genesis-time <SECONDS>", "in Unix time (default: 1700000000)", wholeNumber)
    .option("--scheme <NAME>", "leansig for 52-byte keys, or leanvm for 32 (default: leansig)")
    .option("--slot-ms <N>", "the length of a slot (default: 4000)", wholeNumber)
    .option("--missed-slot-rate <RATE>", "the share of slots without a block", rate)
    .option("--fork-rate <RATE>", "the share of blocks that are orphaned", rate)
    .option("--stall <FROM-TO>", "slots in which nothing is justified; may be repeated", addStall)
    .action(asAction(generate));
}
