import { ignore } from "../../shared/async.js";
import type { DirectSource } from "../../shared/byte-source.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import type { RequestKind } from "../../shared/net/messages.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import { hangUp, type Peer } from "./peer.js";
import { StreamReader } from "./stream-reader.js";

/** QUIC may go on acknowledging for a program that no longer takes streams. */
const DEAF_AFTER_MS = RESPONSE_TIMEOUT_MS - 1000;
/** Made once, since every response ends with it and an error takes a stack trace. */
const NOT_WANTED = new Error("the response is no longer wanted");

async function open(
  peer: Peer,
  kind: RequestKind,
  request: Uint8Array,
  signal: AbortSignal,
): Promise<StreamReader> {
  // An older connection may be one that a restart of the peer has left behind.
  const connection = peer.connections.at(-1);
  if (!connection) throw new Error("the peer has left");
  const deaf = setTimeout(() => hangUp(connection), DEAF_AFTER_MS);
  const stream = await connection
    .newStream(PROTOCOL_IDS[kind], { signal })
    .finally(() => clearTimeout(deaf));
  if (signal.aborted) stream.abort(NOT_WANTED);
  signal.addEventListener("abort", () => stream.abort(NOT_WANTED));
  const reader = new StreamReader(stream);
  stream.send(request);
  await stream.close({ signal });
  return reader;
}

/** Sends a request, and returns its response. The main thread bounds how many are open. */
export function sendRequest(peer: Peer, kind: RequestKind, request: Uint8Array): DirectSource {
  const closing = new AbortController();
  const opened = open(peer, kind, request, closing.signal);
  // The first read reports a failure.
  opened.catch(ignore);
  return {
    async readInto(target) {
      const count = await (await opened).readInto(target);
      closing.signal.throwIfAborted();
      return count;
    },
    close: () => closing.abort(NOT_WANTED),
  };
}
