/**
 * The node's HTTP routes, for a `node:http` server.
 *
 * @packageDocumentation
 */

export { createHttpHandler, type HttpHandler } from "./main/http/handler.js";
export type { HttpNetwork, HttpOptions } from "./main/http/options.js";
export type { PeerInfo } from "./shared/net/peer-info.js";
