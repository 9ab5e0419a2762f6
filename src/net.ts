/**
 * Joins a database to a live Lean network: libp2p over QUIC, in a thread of its own. Runs validators on it.
 *
 * @packageDocumentation
 */

export type { NetworkProblem } from "./main/diagnostics/record/listening-log.js";
export { readBootnodes } from "./main/net/bootnodes-file.js";
export type { ValidatorRole } from "./main/net/metrics.js";
export type { Network } from "./main/net/network.js";
export type { NetworkStatus } from "./main/net/network-status.js";
export { describeNodeKey, readNodeKey } from "./main/net/node-key.js";
export type { NetworkOptions } from "./main/net/options.js";
export { startNetwork } from "./main/net/start-network.js";
export type { Publisher, Signer } from "./main/validator/duty-tasks.js";
export { runValidators, type ValidatorOptions } from "./main/validator/run-validators.js";
export type { NodeEntry, PeerInfo } from "./shared/net/messages.js";
