import type { EventEmitter } from "node:events";
import type { MessagePort } from "node:worker_threads";
import type { Endpoint } from "comlink";

/** Node's ports are event targets already; only their declared types differ from Comlink's. */
export function endpointOf(port: MessagePort): Endpoint {
  return port as unknown as Endpoint;
}

/** The channel between a process and its child, from either side, for as long as both live. */
export function processEndpoint(peer: EventEmitter, send: (message: object) => void): Endpoint {
  const events = new EventTarget();
  peer.on("message", (data) => events.dispatchEvent(Object.assign(new Event("message"), { data })));
  return {
    postMessage: send,
    addEventListener: events.addEventListener.bind(events),
    removeEventListener: events.removeEventListener.bind(events),
  } as Endpoint;
}
