import { Counter, Gauge, Registry } from "prom-client";
import type { PeerEvent } from "../../shared/net/messages.js";
import type { PeerRecord } from "./peer-record.js";

/** The network's Prometheus metrics. Names that clients share start with `lean_`. */
export class NetworkMetrics {
  readonly #registry = new Registry();
  readonly #connected = this.#gauge("lean_connected_peers", "Peers connected", "client");
  readonly #inMesh = this.#gauge("lean_gossip_mesh_peers", "Peers in a gossip mesh", "client");
  readonly connections = this.#counter(
    "lean_peer_connection_events_total",
    "Connections made, failed or refused",
    "direction",
    "result",
  );
  readonly #disconnections = this.#counter(
    "lean_peer_disconnection_events_total",
    "Connections ended",
    "direction",
    "reason",
  );
  readonly dropped = this.#counter("verity_dropped_peers_total", "Peers dropped for a fault");
  readonly gossip = this.#counter(
    "verity_accepted_gossip_total",
    "Gossip messages that the database accepted",
    "kind",
  );
  readonly invalid = this.#counter("verity_invalid_gossip_total", "Gossip found invalid", "kind");
  readonly fetched = this.#counter("verity_fetched_blocks_total", "Blocks fetched by root");
  readonly restarts = this.#counter(
    "verity_network_restarts_total",
    "Deaths of the network thread",
  );

  constructor(subnets: number) {
    this.#gauge("lean_attestation_committee_count", "Attestation subnets").set(subnets);
    // A node that is in several subnets has no one number to give.
    if (subnets === 1) this.#gauge("lean_attestation_committee_subnet", "The subnet joined").set(0);
  }

  count(event: PeerEvent): void {
    if (event.type === "connected")
      this.connections.inc({ direction: event.direction, result: "success" });
    if (event.type === "disconnected")
      this.#disconnections.inc({ direction: event.direction, reason: event.reason });
  }

  render(peers: readonly PeerRecord[], mesh: readonly string[]): Promise<string> {
    for (const gauge of [this.#connected, this.#inMesh]) {
      gauge.reset();
      gauge.set({ client: "unknown" }, 0);
    }
    for (const { client, id } of peers) {
      this.#connected.inc({ client });
      this.#inMesh.inc({ client }, mesh.includes(id) ? 1 : 0);
    }
    return this.#registry.metrics();
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name, help, labelNames, registers: [this.#registry] });
  }

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.#registry] });
  }
}
