import { z } from "zod";
import { MIB } from "../../../shared/constants.js";
import { VerityError } from "../../../shared/errors.js";
import { readJsonFile } from "../../../shared/files/read-file.js";
import type { Figure } from "./measures.js";

const MAX_FILE_BYTES = MIB;

/** The part of an earlier report that a comparison needs. */
const baselineReport = z.object({
  version: z.string(),
  machine: z.string(),
  input: z.object({ description: z.string(), digest: z.string() }),
  setup: z.object({
    verifier: z.string(),
    workers: z.number().nullable(),
    blocks: z.int().positive(),
  }),
  figures: z.array(z.object({ name: z.string(), median: z.number().positive() })).nonempty(),
});

export type Baseline = z.infer<typeof baselineReport>;

/** A figure beside that of the baseline. */
export interface Change {
  readonly baseline: number;
  /** How much more time or memory it takes now: 0.25 is a quarter more, and -0.5 is half. */
  readonly slowdown: number;
}

export async function readBaseline(file: string): Promise<Baseline> {
  const parsed = baselineReport.safeParse(
    await readJsonFile(file, MAX_FILE_BYTES, "INVALID_ARGUMENT"),
  );
  if (parsed.success) return parsed.data;
  throw new VerityError(
    "INVALID_ARGUMENT",
    `${file} is not a report of \`verity-db bench --json\``,
  );
}

/** Figures of other blocks cannot be compared. Another machine or set-up may be just what is compared. */
export function requireSameInput(baseline: Baseline, digest: string): void {
  if (baseline.input.digest === digest) return;
  const message = `the baseline was measured on another input, ${JSON.stringify(baseline.input.description)}`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

export function changeOf(
  { name, median, higherIsBetter }: Figure,
  { figures }: Baseline,
): Change | undefined {
  const baseline = figures.find((figure) => figure.name === name)?.median;
  if (baseline === undefined) return undefined;
  return { baseline, slowdown: (higherIsBetter ? baseline / median : median / baseline) - 1 };
}
