import type { Counter, Histogram, MetricRegistry } from "../../../shared/telemetry.js";
import type { GossipKind } from "../events.js";

type VerificationMetrics = { valid: Counter; invalid: Counter; seconds: Histogram };

export interface GossipMetrics {
  readonly sizeBytes: Record<GossipKind, Histogram>;
  readonly validVotes: Counter;
  readonly invalidVotes: Counter;
  readonly validationSeconds: Histogram;
  readonly verification: Record<"aggregate" | "attestation", VerificationMetrics>;
}

const AGGREGATE_SECONDS = [0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 4];
const VOTE_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 1];

/** Names and buckets are those that the clients' shared dashboards read. */
export function createGossipMetrics(metrics: MetricRegistry): GossipMetrics {
  const size = (name: string, buckets: number[]): Histogram =>
    metrics.histogram(`lean_gossip_${name}_size_bytes`, `SSZ bytes of each ${name}`, buckets);
  const verification = (name: string, timed: string, buckets: number[]): VerificationMetrics => ({
    valid: metrics.counter(`lean_pq_sig_${name}_signatures_valid_total`, `Valid ${name} votes`),
    invalid: metrics.counter(
      `lean_pq_sig_${name}_signatures_invalid_total`,
      `Invalid ${name} votes`,
    ),
    seconds: metrics.histogram(
      `lean_pq_sig_${timed}_verification_time_seconds`,
      "Time to verify one message, with its wait for a worker",
      buckets,
    ),
  });
  return {
    sizeBytes: {
      block: size("block", [1e4, 5e4, 1e5, 2.5e5, 5e5, 1e6, 2e6, 5e6]),
      aggregate: size("aggregation", [1024, 4096, 16384, 65536, 131072, 262144, 524288, 1048576]),
      attestation: size("attestation", [512, 1024, 2048, 4096, 8192, 16384]),
    },
    validVotes: metrics.counter("lean_attestations_valid_total", "Gossip votes accepted"),
    invalidVotes: metrics.counter("lean_attestations_invalid_total", "Gossip votes refused"),
    validationSeconds: metrics.histogram(
      "lean_attestation_validation_time_seconds",
      "Time to check and verify a vote that is accepted",
      VOTE_SECONDS,
    ),
    verification: {
      aggregate: verification("aggregated", "aggregated_signatures", AGGREGATE_SECONDS),
      attestation: verification("attestation", "attestation", VOTE_SECONDS),
    },
  };
}
