import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { pause } from "../../shared/net/backoff.js";
import type { RequestKind } from "../../shared/net/messages.js";
import type { PipeSource } from "../../shared/net/pipes.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import { hangUp, type Peer } from "./peer.js";
import { Inbox } from "./streams.js";

/** QUIC may go on acknowledging for a program that no longer takes streams. */
const DEAF_AFTER_MS = RESPONSE_TIMEOUT_MS - 1000;

/** Sends a request and yields the response, until that ends or `signal` aborts. */
export async function* sendRequest(
  peer: Peer,
  kind: RequestKind,
  request: Uint8Array,
  signal: AbortSignal,
): PipeSource {
  const waitMs = peer.ownRequests.spend(1);
  if (waitMs > 0) await pause(waitMs, signal);
  // An older connection may be one that a restart of the peer has left behind.
  const connection = peer.connections.at(-1);
  if (!connection) throw new Error("the peer has left");
  const deaf = setTimeout(() => hangUp(connection), DEAF_AFTER_MS);
  const stream = await connection
    .newStream(PROTOCOL_IDS[kind], { signal })
    .finally(() => clearTimeout(deaf));
  const cancel = (): void => stream.abort(new Error("the response is no longer wanted"));
  signal.addEventListener("abort", cancel);
  try {
    signal.throwIfAborted();
    const inbox = new Inbox(stream);
    stream.send(request);
    await stream.close({ signal });
    for (let piece = await inbox.take(); piece; ) piece = await inbox.take(yield piece);
  } finally {
    cancel();
  }
}
