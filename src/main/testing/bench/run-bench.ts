import { mkdtemp, rm, statfs } from "node:fs/promises";
import { join, resolve } from "node:path";
import { hasCode, VerityError } from "../../../shared/errors.js";
import { reasonOf } from "../../../shared/files/read-file.js";
import { PACKAGE } from "../../../shared/installation.js";
import { type Baseline, type Change, changeOf, requireSameInput } from "./baseline.js";
import { describeMachine } from "./machine.js";
import {
  type Figure,
  type MeasureContext,
  measureImport,
  measureLiveBlock,
  measureMemory,
  measureReads,
  measureVectorChains,
  type Setup,
  type Setups,
  sizeSetups,
} from "./measures.js";
import { type BenchInput, digestOf, readInput } from "./read-input.js";

export interface BenchOptions extends Setup {
  /** A chain's folder, or a tarball of one or of leanSpec's vectors. Without it a chain is generated. */
  readonly fixtures: string | undefined;
  /** A folder on the disk to measure. */
  readonly dir: string;
  readonly baseline: Baseline | undefined;
  readonly signal: AbortSignal;
  onStep(step: string): void;
}

export interface BenchReport {
  readonly version: string;
  readonly machine: string;
  readonly input: { readonly description: string; readonly digest: string };
  readonly setup: {
    readonly dir: string;
    /** Whether `dir` is a tmpfs, so that no disk was measured. */
    readonly isDirInMemory: boolean;
    readonly verifier: string;
    /** `null` for the default. */
    readonly workers: number | null;
    /** How many of the input's blocks one run imported. */
    readonly blocks: number;
  };
  /** Where the baseline was measured, if one was given. */
  readonly baseline?: Pick<Baseline, "version" | "machine" | "setup"> | undefined;
  readonly figures: readonly (Figure & { readonly change?: Change | undefined })[];
}

const TMPFS_TYPE = 0x01021994;

/** The likely cause of a refused proof, if the proofs were never meant for these blocks. */
function explain(error: unknown, { hasOwnProofs }: BenchInput): unknown {
  if (hasOwnProofs || !hasCode(error, "INVALID_BLOCK_PROOF")) return error;
  const message =
    "the verifier refuses the proofs of generated blocks; give a chain with real ones, as `export --fixture` writes it";
  return new VerityError("INVALID_BLOCK_PROOF", message);
}

async function measureAll(
  context: MeasureContext,
  setups: Setups,
  { vectorChains }: BenchInput,
  onStep: BenchOptions["onStep"],
): Promise<Figure[]> {
  const figures: Figure[] = [];
  onStep("Measuring the import");
  figures.push(await measureImport(context, setups));
  if (vectorChains.length > 0)
    figures.push(await measureVectorChains(vectorChains, context.signal));
  onStep("Measuring live blocks");
  figures.push(await measureLiveBlock(context, setups));
  onStep("Measuring reads");
  figures.push(...(await measureReads(context, setups)));
  onStep("Measuring memory");
  figures.push(await measureMemory(context, setups));
  return figures;
}

async function runIn(scratch: string, options: BenchOptions): Promise<BenchReport> {
  const { fixtures, dir, verifier, workers, baseline, signal, onStep } = options;
  onStep(fixtures === undefined ? "Generating a chain" : "Reading the input");
  const input = await readInput(fixtures, scratch, signal);
  const digest = await digestOf(input);
  if (baseline) requireSameInput(baseline, digest);

  onStep("Warming up");
  const setup = { verifier, ...(workers !== undefined && { workers }) };
  const context = { chain: input.chain, setup, scratch, signal };
  const setups = await sizeSetups(context, baseline?.setup.blocks).catch((error: unknown) => {
    throw explain(error, input);
  });
  const figures = await measureAll(context, setups, input, onStep);
  const unmatched = baseline && figures.find((figure) => !changeOf(figure, baseline));
  if (unmatched)
    throw new VerityError("INVALID_ARGUMENT", `the baseline has no figure "${unmatched.name}"`);
  return {
    version: PACKAGE.version,
    machine: describeMachine(),
    input: { description: input.description, digest },
    setup: {
      dir: resolve(dir),
      isDirInMemory: (await statfs(scratch)).type === TMPFS_TYPE,
      verifier: String(verifier),
      workers: workers ?? null,
      blocks: setups.own.blocks,
    },
    baseline: baseline && {
      version: baseline.version,
      machine: baseline.machine,
      setup: baseline.setup,
    },
    figures: figures.map((figure) => ({
      ...figure,
      change: baseline && changeOf(figure, baseline),
    })),
  };
}

/** Measures what users wait for, in a folder of its own that it removes again. */
export async function runBench(options: BenchOptions): Promise<BenchReport> {
  const scratch = await mkdtemp(join(options.dir, "verity-db-bench-")).catch((error: unknown) => {
    throw new VerityError("INVALID_ARGUMENT", `cannot use ${options.dir}: ${reasonOf(error)}`);
  });
  return runIn(scratch, options).finally(() => rm(scratch, { recursive: true, force: true }));
}
