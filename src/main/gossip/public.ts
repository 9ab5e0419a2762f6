export type { GossipKind } from "../chain/events.js";
export { decodeResponse, identifyBlock } from "./decode-response.js";
export type { GossipOptions } from "./gossip.js";
export type { BlockResult } from "./gossip-blocks.js";
export type { GossipVerdict } from "./verdict.js";
