import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Series } from "../../src/main/testing/bench/race.js";
import type { Build, EngineSettings } from "./build.js";
import type { Sizes } from "./sizes.js";

export interface Context {
  readonly sizes: Sizes;
  readonly rounds: number;
  /** For the measures whose every round takes many seconds. */
  readonly longRounds: number;
  /** A scratch folder on the disk under test. */
  readonly folder: string;
  /** Where generated response files are kept. */
  readonly inputs: string;
  /** The engine's settings, where they are not its defaults. */
  readonly engine: EngineSettings;
  /** The release, or whichever other build is to be raced. */
  readonly against: Build | undefined;
}

/** A number that follows from the series, such as the ratio of two. */
export interface Figure {
  readonly name: string;
  readonly value: number;
  readonly unit: string;
}

export interface Findings {
  readonly title: string;
  readonly series: readonly Series[];
  readonly figures: readonly Figure[];
}

export type Measure = (context: Context) => Promise<Findings[]>;

export function ratio(a: Series, b: Series): Figure {
  return { name: `${a.name} / ${b.name}`, value: a.median / b.median, unit: "×" };
}

/** No figure unless both ran. */
export function ratioIfRun(a: Series | undefined, b: Series | undefined): Figure[] {
  return a && b ? [ratio(a, b)] : [];
}

/** Runs `use` in a new folder, and removes that. */
export async function inFolder<T>(
  { folder }: Context,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const scratch = await mkdtemp(join(folder, "run-"));
  return use(scratch).finally(() => rm(scratch, { recursive: true }));
}
