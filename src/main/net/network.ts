import type { PeerInfo } from "../../shared/net/messages.js";
import type { ValidatorRole } from "./metrics.js";
import type { NetworkStatus } from "./network-status.js";

/** A database's place in a network. It syncs, takes gossip and answers peers until it is closed. */
export interface Network {
  /** The node's libp2p identity. */
  readonly peerId: string;
  /** The multiaddrs that it listens on, each fit to be another node's bootnode. */
  readonly addresses: readonly string[];
  /** The peers, the progress of a sync, and what holds the node up. */
  status(): NetworkStatus;
  /** `"idle"` with no peer to follow, and `"syncing"` while one is over two slots ahead or has finalized a block that this node lacks. */
  syncStatus(): "idle" | "syncing" | "synced";
  /** The peers that are connected or listed. */
  peers(): PeerInfo[];
  /** Replaces the bootnodes. One that is no longer listed at an address is disconnected. */
  setBootnodes(bootnodes: readonly string[]): Promise<void>;
  /**
   * Imports the SSZ of a `SignedBlock`, then gossips it, and returns to how many peers. What the
   * database refuses throws, and is not sent.
   */
  publishBlock(ssz: Uint8Array): Promise<number>;
  /** The same for a `SignedAggregatedAttestation`. */
  publishAggregate(ssz: Uint8Array): Promise<number>;
  /** The same for a `SignedAttestation`, on its validator's subnet. */
  publishAttestation(ssz: Uint8Array): Promise<number>;
  /** Adds `lean_validators_count` and `lean_is_aggregator` to the metrics. `runValidators` calls it. */
  setValidatorRole(role: ValidatorRole): void;
  /** Throws `CLOSED` once the node has left the network. */
  checkHealth(): void;
  /** The network's metrics, in Prometheus's text format. */
  metrics(): Promise<string>;
  /** Leaves the network and ends its thread. Call it before closing the database. */
  close(): Promise<void>;
}
