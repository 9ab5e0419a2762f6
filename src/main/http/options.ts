import type { ValidatorNodes } from "../../index.js";
import type { PeerInfo } from "../../shared/net/messages.js";

/** What the routes ask of a node's network. */
export interface HttpNetwork {
  /** The node's libp2p identity. */
  readonly peerId: string;
  /** `"idle"` while there is no peer to follow. */
  syncStatus(): "idle" | "syncing" | "synced";
  /** The peers that are connected or listed. */
  peers?(): PeerInfo[];
  /** The network's metrics, in Prometheus's text format. */
  metrics(): Promise<string>;
}

/** What the routes tell of besides the database. */
export interface HttpOptions {
  /** Without one, the node has no peer id and its sync status is `"idle"`. */
  readonly network?: HttpNetwork;
  /** Names the validators' nodes, as `readValidatorNodes` gives them. */
  readonly nodes?: ValidatorNodes;
  /** On a loopback address, the names besides `localhost` that `Host` may have, such as a proxy's. */
  readonly allowedHosts?: readonly string[];
}
