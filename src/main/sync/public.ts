export { PeerScore } from "./peer-score.js";
export { PeerSet, type SyncPeer } from "./peer-set.js";
export type { PeerFault, SyncOptions, SyncProgress, SyncResult } from "./types.js";
