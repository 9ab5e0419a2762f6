import { ignore } from "../../shared/async.js";
import type { DirectSource } from "../../shared/byte-source.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { present } from "../../shared/errors.js";
import type { RequestKind } from "../../shared/net/messages.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import { type Connections, hangUp } from "./connections.js";
import { StreamReader } from "./stream-reader.js";

/** QUIC may go on acknowledging for a program that no longer takes streams. */
const OPEN_STREAM_TIMEOUT_MS = RESPONSE_TIMEOUT_MS - 1000;
/** Made once, since every response ends with it and an error takes a stack trace. */
const NOT_WANTED = new Error("the response is no longer wanted");

/** Sends a request, and returns its response. The main thread bounds how many are open. */
export function sendRequest(
  peers: Connections,
  id: string,
  kind: RequestKind,
  request: Uint8Array,
): DirectSource {
  const closing = new AbortController();
  const { signal } = closing;
  const open = async (): Promise<StreamReader> => {
    // An older connection may be one that a restart of the peer has left behind.
    const connection = present(peers.of(id).connections.at(-1), "a connection");
    const timeout = setTimeout(() => hangUp(connection), OPEN_STREAM_TIMEOUT_MS);
    const stream = await connection
      .newStream(PROTOCOL_IDS[kind], { signal })
      .finally(() => clearTimeout(timeout));
    if (signal.aborted) stream.abort(NOT_WANTED);
    signal.addEventListener("abort", () => stream.abort(NOT_WANTED));
    const reader = new StreamReader(stream);
    stream.send(request);
    await stream.close({ signal });
    return reader;
  };
  const opened = open();
  // The first read reports a failure.
  opened.catch(ignore);
  return {
    async readInto(target) {
      const count = await (await opened).readInto(target);
      signal.throwIfAborted();
      return count;
    },
    close: () => closing.abort(NOT_WANTED),
  };
}
