/**
 * Joins a database to a live Lean network: libp2p over QUIC, in a thread of its own.
 *
 * @packageDocumentation
 */

export { readBootnodes } from "./main/net/bootnodes-file.js";
export type { Network } from "./main/net/network.js";
export type { NetworkProblem, NetworkStatus } from "./main/net/network-status.js";
export { readNodeKey } from "./main/net/node-key.js";
export type { NetworkOptions } from "./main/net/options.js";
export { startNetwork } from "./main/net/start-network.js";
export type { PeerInfo } from "./shared/net/peer-info.js";
