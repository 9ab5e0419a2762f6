export type { SyncPeer } from "./range-request.js";
export type { PeerFault, SyncOptions, SyncResult } from "./sync-result.js";
