import { Bench } from "tinybench";
import { present } from "../../../shared/errors.js";

/** One timed run. Setting up and tearing down are the contestant's own, and are not counted. */
export interface Lap {
  readonly elapsedMs: number;
  /** Such as the head and its state root. All contestants that give one must agree. */
  readonly outcome?: string;
}

export type Contestant = (round: number) => Promise<Lap>;

export interface Series {
  readonly name: string;
  readonly unit: string;
  readonly median: number;
  readonly min: number;
  readonly max: number;
  readonly samples: readonly number[];
}

export function medianOf(samples: readonly number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (index: number): number => present(sorted[index], "a sample");
  return (at((sorted.length - 1) >> 1) + at(sorted.length >> 1)) / 2;
}

export function seriesOf(name: string, unit: string, samples: readonly number[]): Series {
  return {
    name,
    unit,
    median: medianOf(samples),
    min: Math.min(...samples),
    max: Math.max(...samples),
    samples,
  };
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedMs = performance.now();
  await work();
  return performance.now() - startedMs;
}

export interface Scale {
  readonly unit: string;
  of(elapsedMs: number): number;
}

export const blocksPerSecond = (blocks: number): Scale => ({
  unit: "blocks/s",
  of: (ms) => (1000 * blocks) / ms,
});
export const milliseconds: Scale = { unit: "ms", of: (ms) => ms };

/**
 * Runs each contestant once a round, and starts each round with the next of them, so that a
 * change in the machine's speed affects all alike.
 */
export async function race<Name extends string>(
  contestants: Record<Name, Contestant>,
  rounds: number,
  scale: Scale,
): Promise<Record<Name, Series>> {
  const names = Object.keys(contestants) as Name[];
  const samples = new Map(names.map((name): [string, number[]] => [name, []]));
  for (let round = 0; round < rounds; round++) {
    const bench = new Bench({ iterations: 1, time: 0, warmup: false, throws: true });
    const outcomes = new Map<string, string>();
    const first = round % names.length;
    for (const name of [...names.slice(first), ...names.slice(0, first)]) {
      const run = async (): Promise<{ overriddenDuration: number }> => {
        const { elapsedMs, outcome } = await contestants[name](round);
        if (outcome !== undefined) outcomes.set(name, outcome);
        return { overriddenDuration: elapsedMs };
      };
      bench.add(name, run, { async: true });
    }
    for (const { name, result } of await bench.run()) {
      if (result.state !== "completed") throw new Error(`${name} did not complete`);
      samples.get(name)?.push(scale.of(result.latency.mean));
    }
    if (new Set(outcomes.values()).size > 1) {
      throw new Error(`the contestants disagree: ${JSON.stringify(Object.fromEntries(outcomes))}`);
    }
  }
  const series = names.map((name) => [name, seriesOf(name, scale.unit, samples.get(name) ?? [])]);
  return Object.fromEntries(series);
}
