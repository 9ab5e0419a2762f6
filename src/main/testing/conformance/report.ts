import type { Verdict } from "./assertions.js";

export type Outcome = Verdict | { readonly failed: string };

export interface Counts {
  passed: number;
  failed: number;
  skipped: number;
}

interface VectorName {
  readonly format: string;
  readonly file: string;
  readonly id: string;
}

interface SkipRule {
  readonly format: string;
  readonly reason: string;
  count: number;
}

export interface ConformanceReport extends Counts {
  readonly formats: Record<string, Counts>;
  /** The first thousand; `failed` counts them all. */
  readonly failures: readonly (VectorName & { readonly reason: string })[];
  readonly skips: readonly SkipRule[];
}

const MAX_LISTED_FAILURES = 1000;
const MAX_REASON_LENGTH = 1000;

const noCounts = (): Counts => ({ passed: 0, failed: 0, skipped: 0 });

export class ReportBuilder {
  readonly #total = noCounts();
  readonly #formats = new Map<string, Counts>();
  readonly #skips = new Map<string, SkipRule>();
  readonly #failures: ConformanceReport["failures"][number][] = [];

  add(vector: VectorName, outcome: Outcome): void {
    const { format } = vector;
    if (outcome === "passed") {
      this.#count(format, "passed");
    } else if ("skipped" in outcome) {
      this.#count(format, "skipped");
      const key = `${format} ${outcome.skipped}`;
      const rule = this.#skips.get(key) ?? { format, reason: outcome.skipped, count: 0 };
      rule.count++;
      this.#skips.set(key, rule);
    } else {
      this.#count(format, "failed");
      if (this.#failures.length < MAX_LISTED_FAILURES)
        this.#failures.push({ ...vector, reason: outcome.failed.slice(0, MAX_REASON_LENGTH) });
    }
  }

  report(): ConformanceReport {
    const sorted = <Value>(map: Map<string, Value>): [string, Value][] =>
      [...map].sort(([a], [b]) => (a < b ? -1 : 1));
    return {
      ...this.#total,
      formats: Object.fromEntries(sorted(this.#formats)),
      failures: this.#failures,
      skips: sorted(this.#skips).map(([, rule]) => rule),
    };
  }

  #count(format: string, kind: keyof Counts): void {
    const counts = this.#formats.get(format) ?? noCounts();
    this.#formats.set(format, counts);
    counts[kind]++;
    this.#total[kind]++;
  }
}
