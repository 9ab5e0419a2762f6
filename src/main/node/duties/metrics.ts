import type { Counter, Histogram, MetricRegistry } from "../../../shared/telemetry.js";

export type DutyMetrics = Record<
  "tickSeconds" | "attestationSeconds" | "buildSeconds" | "payloads",
  Histogram
> &
  Record<"built" | "failedBuilds", Counter>;

const DUTY_SECONDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1];

/** Names and buckets are those that the clients' shared dashboards read. */
export function createDutyMetrics(metrics: MetricRegistry): DutyMetrics {
  return {
    tickSeconds: metrics.histogram(
      "lean_tick_interval_duration_seconds",
      "Time between ticks",
      [0.4, 0.6, 0.75, 0.8, 0.805, 0.81, 0.815, 0.82, 0.825, 0.85, 0.9, 1, 1.2, 1.6],
    ),
    attestationSeconds: metrics.histogram(
      "lean_attestations_production_time_seconds",
      "Time to work out what to attest to, without the signing",
      DUTY_SECONDS,
    ),
    buildSeconds: metrics.histogram(
      "lean_block_building_time_seconds",
      "Time to build a block, without its proof",
      DUTY_SECONDS,
    ),
    built: metrics.counter("lean_block_building_success_total", "Blocks built"),
    failedBuilds: metrics.counter("lean_block_building_failures_total", "Builds that failed"),
    payloads: metrics.histogram(
      "lean_block_aggregated_payloads",
      "Aggregated attestations in each block built",
      [1, 2, 4, 8, 16, 32, 64, 128],
    ),
  };
}
