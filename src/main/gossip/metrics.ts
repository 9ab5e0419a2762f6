import type { Counter, Histogram } from "../../shared/metric-registry.js";
import type { GossipKind } from "../chain/events.js";
import type { Metrics } from "../telemetry/metrics.js";

interface VerificationMetrics {
  readonly valid: Counter;
  readonly invalid: Counter;
  readonly seconds: Histogram;
}

export interface GossipMetrics {
  readonly sizeBytes: Readonly<Record<GossipKind, Histogram>>;
  readonly validationSeconds: Histogram;
  readonly verification: Readonly<Record<"aggregate" | "attestation", VerificationMetrics>>;
}

const VOTE_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 1];

/** Names and buckets are those that the clients' shared dashboards read. */
export function createGossipMetrics(metrics: Metrics): GossipMetrics {
  const size = (name: string, buckets: number[]): Histogram =>
    metrics.histogram(`lean_gossip_${name}_size_bytes`, `SSZ bytes of each ${name}`, buckets);
  const outcomes = (name: string): Omit<VerificationMetrics, "seconds"> => ({
    valid: metrics.counter(
      `lean_pq_sig_${name}_signatures_valid_total`,
      `Gossiped ${name} signatures that the verifier passed`,
    ),
    invalid: metrics.counter(
      `lean_pq_sig_${name}_signatures_invalid_total`,
      `Gossiped ${name} signatures that the verifier refused`,
    ),
  });
  return {
    sizeBytes: {
      block: size("block", [1e4, 5e4, 1e5, 2.5e5, 5e5, 1e6, 2e6, 5e6]),
      aggregate: size("aggregation", [1024, 4096, 16384, 65536, 131072, 262144, 524288, 1048576]),
      attestation: size("attestation", [512, 1024, 2048, 4096, 8192, 16384]),
    },
    validationSeconds: metrics.histogram(
      "lean_attestation_validation_time_seconds",
      "Time to check and verify a vote that is accepted",
      VOTE_SECONDS,
    ),
    verification: {
      aggregate: {
        ...outcomes("aggregated"),
        seconds: metrics.histogram(
          "lean_pq_sig_aggregated_signatures_verification_time_seconds",
          "Time to verify an aggregate, with its wait for a worker",
          [0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 4],
        ),
      },
      attestation: {
        ...outcomes("attestation"),
        seconds: metrics.histogram(
          "lean_pq_sig_attestation_verification_time_seconds",
          "Time to verify a single attestation, with its wait for a worker",
          VOTE_SECONDS,
        ),
      },
    },
  };
}
