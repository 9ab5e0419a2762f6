import type { EventEmitter } from "node:events";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { type Endpoint, expose, type TransferHandler, transfer, transferHandlers } from "comlink";
import { deserializeError, type SerializedError, serializeError, VerityError } from "../errors.js";

// Comlink would send a thrown error without its code, so this adds ours to what it sends.
type ThrowHandler = TransferHandler<
  { value: unknown },
  { verityError?: SerializedError; value: Error }
>;
const defaultHandler = transferHandlers.get("throw") as ThrowHandler;
const withCode: ThrowHandler = {
  canHandle: defaultHandler.canHandle,
  serialize(thrown) {
    const [message, transfers] = defaultHandler.serialize(thrown);
    if (thrown.value instanceof VerityError) message.verityError = serializeError(thrown.value);
    return [message, transfers];
  },
  deserialize(message) {
    if (!message.verityError) return defaultHandler.deserialize(message);
    throw Object.assign(deserializeError(message.verityError), { stack: message.value.stack });
  },
};
transferHandlers.set("throw", withCode);

/** Node's ports work as Comlink's endpoints; only their declared types differ. */
export const endpointOf = (port: MessagePort): Endpoint => port as unknown as Endpoint;

/** Lets the `Thread` that started this worker call `api`, and tells it that the worker has loaded. */
export function exposeToParent(api: object): void {
  expose(api, endpointOf(workerData));
  parentPort?.postMessage("loaded");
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

/** A copy that Comlink transfers, for bytes that the caller keeps or that native code owns. */
export function transferCopy(bytes: Uint8Array): Uint8Array {
  const copy = new Uint8Array(bytes);
  return transfer(copy, [copy.buffer]);
}
