import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Build, EngineSettings } from "./build.js";
import type { Series } from "./race.js";
import type { Sizes } from "./sizes.js";
import type { Fixtures } from "./workload.js";

export interface Context {
  readonly sizes: Sizes;
  readonly rounds: number;
  /** For the measures whose every round takes many seconds. */
  readonly longRounds: number;
  /** A scratch folder on the disk under test. */
  readonly folder: string;
  /** Where generated response files are kept. */
  readonly inputs: string;
  readonly fixtures: Fixtures | undefined;
  /** The engine's settings, where they are not its defaults. */
  readonly engine: EngineSettings;
  /** What `tuning-sweep` tries, in place of its own list. */
  readonly sweep: readonly EngineSettings[] | undefined;
  /** The release, or whichever other build is to be raced. */
  readonly against: Build | undefined;
  /** The rows asked for, since some measures yield several. */
  readonly rows: ReadonlySet<string>;
}

/** A number that the project holds itself to or, without a bound, only reports. */
export interface Figure {
  readonly name: string;
  readonly value: number;
  readonly unit: string;
  readonly atLeast?: number;
  readonly atMost?: number;
}

export interface Findings {
  readonly title: string;
  readonly series: readonly Series[];
  readonly figures: readonly Figure[];
}

export type Measure = (context: Context) => Promise<Findings[]>;

export type Bound = Pick<Figure, "atLeast" | "atMost">;

export function ratio(a: Series, b: Series, bound: Bound = {}): Figure {
  return { name: `${a.name} / ${b.name}`, value: a.median / b.median, unit: "×", ...bound };
}

/** No figure unless both ran. */
export function ratioIfRun(a: Series | undefined, b: Series | undefined, bound?: Bound): Figure[] {
  return a && b ? [ratio(a, b, bound)] : [];
}

export function medianOf({ name, median, unit }: Series, bound: Bound): Figure {
  return { name, value: median, unit, ...bound };
}

/** With more cores and a faster disk, the main thread's CPU time a block is what limits the rate. */
export function rateAllowedBy({ name, median }: Series): Figure {
  return { name: `${name}, at most`, value: 1e6 / median, unit: "blocks/s" };
}

/** Runs `use` in a new folder, and removes that. */
export async function inFolder<T>(
  { folder }: Context,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const scratch = await mkdtemp(join(folder, "run-"));
  return use(scratch).finally(() => rm(scratch, { recursive: true }));
}
