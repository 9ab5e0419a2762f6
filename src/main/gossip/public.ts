export type { GossipKind } from "../chain/events.js";
export { decodeResponse, identifyBlock } from "./fetched-blocks.js";
export type { GossipOptions } from "./gossip.js";
export type { BlockResult } from "./live-blocks.js";
export type { GossipVerdict } from "./verdict.js";
