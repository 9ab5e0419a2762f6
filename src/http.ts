/**
 * The node's HTTP routes, for a `node:http` server.
 *
 * @packageDocumentation
 */

export type { HttpNetwork, HttpOptions } from "./main/http/options.js";
export { createHttpHandler, type HttpHandler } from "./main/http/routes.js";
export type { PeerInfo } from "./shared/net/messages.js";
