import { type Series, seriesOf } from "../../src/main/testing/bench/race.js";

/** What the contestants note beside their times, such as their CPU time. */
export class Notes<Kind extends string> {
  readonly #samples = new Map<Kind, Map<string, number[]>>();

  /** NaN stands for what this system cannot measure. */
  add(kind: Kind, name: string, value: number): void {
    if (Number.isNaN(value)) return;
    const byName = this.#samples.get(kind) ?? new Map<string, number[]>();
    this.#samples.set(kind, byName.set(name, [...(byName.get(name) ?? []), value]));
  }

  series(kind: Kind, unit: string): Record<string, Series> {
    return Object.fromEntries(
      [...(this.#samples.get(kind) ?? [])].map(([name, all]) => [name, seriesOf(name, unit, all)]),
    );
  }
}
