import { createRequire } from "node:module";
import type * as Prometheus from "prom-client";

/** Where the engine reports. `console` fits, and so do most logging libraries. */
export interface Logger {
  /** Detail for developers. */
  debug(message: string): void;
  /** Ordinary events, and what modules print. */
  info(message: string): void;
  /** A fault that the engine works around. */
  warn(message: string): void;
  /** A fault that needs a person. */
  error(message: string): void;
}

export type { Counter, Histogram } from "prom-client";

// The package's index would also load OpenTelemetry and the process collectors, at every start.
const require = createRequire(import.meta.url);
const Counter: typeof Prometheus.Counter = require("prom-client/lib/counter");
const Gauge: typeof Prometheus.Gauge = require("prom-client/lib/gauge");
const Histogram: typeof Prometheus.Histogram = require("prom-client/lib/histogram");
const Registry: typeof Prometheus.Registry = require("prom-client/lib/registry");
export const {
  exponentialBuckets,
}: typeof Prometheus = require("prom-client/lib/bucketGenerators");

export const METRICS_CONTENT_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

/** One value, or a value for each combination of labels. */
type Sample = number | readonly (readonly [labels: readonly string[], value: number])[];

/** Prometheus metrics that are rendered together. Names that Lean clients share start with `lean_`. */
export class MetricRegistry {
  readonly #registers = [new Registry()] as [Prometheus.Registry];

  counter(name: string, help: string, ...labelNames: string[]): Prometheus.Counter {
    return new Counter({ name, help, labelNames, registers: this.#registers });
  }

  histogram(name: string, help: string, buckets: number[]): Prometheus.Histogram {
    return new Histogram({ name, help, buckets, registers: this.#registers });
  }

  /** A histogram that takes many equal values at a time, and passes them on only at a scrape. */
  histogramOfRuns(
    name: string,
    help: string,
    buckets: number[],
  ): (value: number, count: number) => void {
    /** By bucket, with one more for what is above them all. */
    const runs = [...buckets, Number.POSITIVE_INFINITY].map((bound) => ({
      bound,
      count: 0,
      sum: 0,
    }));
    function collect(this: Prometheus.Histogram): void {
      for (const run of runs) {
        // The mean of a bucket's values lies in that bucket, and gives the same sum.
        for (let left = run.count; left > 0; left--) this.observe(run.sum / run.count);
        run.count = run.sum = 0;
      }
    }
    new Histogram({ name, help, buckets, registers: this.#registers, collect });
    return (value, count) => {
      const run = runs.find(({ bound }) => value <= bound);
      if (!run) return;
      run.count += count;
      run.sum += value * count;
    };
  }

  /** `read` is called at each scrape. Values with the same labels are added up. */
  gauge(
    name: string,
    help: string,
    read: () => Sample | Promise<Sample>,
    ...labelNames: string[]
  ): void {
    async function collect(this: Prometheus.Gauge): Promise<void> {
      const sample = await read();
      this.reset();
      if (typeof sample === "number") this.set(sample);
      else for (const [labels, value] of sample) this.labels(...labels).inc(value);
    }
    new Gauge({ name, help, labelNames, registers: this.#registers, collect });
  }

  render(): Promise<string> {
    return this.#registers[0].metrics();
  }
}
