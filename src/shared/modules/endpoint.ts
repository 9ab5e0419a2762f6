import type { MessagePort } from "node:worker_threads";
import type { Endpoint } from "comlink";

/** Node's ports are event targets already; only their declared types differ from Comlink's. */
export function endpointOf(port: MessagePort): Endpoint {
  return port as unknown as Endpoint;
}
