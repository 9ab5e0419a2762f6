export { PeerSet } from "./peer-set.js";
export type { SyncPeer } from "./range-request.js";
export type { PeerFault, SyncOptions, SyncProgress, SyncResult } from "./sync-result.js";
