import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Tuning } from "../../src/index.js";
import type { Series } from "./race.js";
import type { Sizes } from "./sizes.js";
import type { Fixtures } from "./workload.js";

export interface Context {
  readonly sizes: Sizes;
  readonly rounds: number;
  /** A scratch folder on the disk under test. */
  readonly folder: string;
  readonly fixtures: Fixtures | undefined;
  /** The engine's settings, where they are not its defaults. */
  readonly engine: { readonly workers?: number; readonly tuning?: Partial<Tuning> };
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

export function ratio(
  a: Series,
  b: Series,
  bound: Pick<Figure, "atLeast" | "atMost"> = {},
): Figure {
  return { name: `${a.name} / ${b.name}`, value: a.median / b.median, unit: "×", ...bound };
}

/** Runs `use` in a new folder, and removes that. */
export async function inFolder<T>(
  { folder }: Context,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const scratch = await mkdtemp(join(folder, "run-"));
  return use(scratch).finally(() => rm(scratch, { recursive: true }));
}
