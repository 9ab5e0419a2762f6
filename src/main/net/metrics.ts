import { MetricRegistry } from "../../shared/telemetry.js";
import type { NetworkThread } from "./network-thread.js";
import type { PeerRecord } from "./peer-record.js";

/** What a node does as a validator. */
export interface ValidatorRole {
  /** How many validators it runs. */
  readonly count: number;
  /** Whether it aggregates. */
  readonly isAggregator: boolean;
}

export class NetworkMetrics extends MetricRegistry {
  readonly connections = this.counter(
    "lean_peer_connection_events_total",
    "Connections made, failed or refused",
    "direction",
    "result",
  );
  readonly disconnections = this.counter(
    "lean_peer_disconnection_events_total",
    "Connections ended",
    "direction",
    "reason",
  );
  readonly dropped = this.counter("verity_dropped_peers_total", "Peers dropped for a fault");
  readonly gossip = this.counter("verity_accepted_gossip_total", "Gossip found valid", "kind");
  readonly invalid = this.counter("verity_invalid_gossip_total", "Gossip found invalid", "kind");
  readonly fetched = this.counter("verity_fetched_blocks_total", "Blocks fetched by root");
  readonly restarts = this.counter("verity_network_restarts_total", "Network thread restarts");
  #role: ValidatorRole | undefined;

  constructor(subnets: number, connected: () => PeerRecord[], thread: NetworkThread) {
    super();
    // A thread that is being restarted has no mesh.
    const mesh = (): Promise<string[]> => thread.call((api) => api.meshPeers()).catch(() => []);
    const byClient = (ids?: string[]): [string[], number][] => [
      [["unknown"], 0],
      ...connected().map(({ id, client }): [string[], number] => [
        [client],
        Number(ids?.includes(id) ?? 1),
      ]),
    ];
    this.gauge("lean_connected_peers", "Peers connected", byClient, "client");
    this.gauge("lean_gossip_mesh_peers", "Peers in a mesh", () => mesh().then(byClient), "client");
    this.gauge("lean_attestation_committee_count", "Attestation subnets", () => subnets);
    // With several subnets joined, no single number would be right.
    if (subnets === 1) this.gauge("lean_attestation_committee_subnet", "The subnet", () => 0);
  }

  /** Until then the gauges are left out, so that a program with a loop of its own may export them. */
  setValidatorRole(role: ValidatorRole): void {
    const isFirst = !this.#role;
    this.#role = role;
    if (!isFirst) return;
    this.gauge(
      "lean_validators_count",
      "Validators that this node runs",
      () => this.#role?.count ?? 0,
    );
    this.gauge("lean_is_aggregator", "Whether this node aggregates", () =>
      Number(this.#role?.isAggregator),
    );
  }
}
