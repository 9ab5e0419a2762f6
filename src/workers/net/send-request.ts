import type { Stream } from "@libp2p/interface";
import { deferred, ignore } from "../../shared/async/promises.js";
import { asBuffer, copyInto } from "../../shared/bytes.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { present } from "../../shared/errors.js";
import { asDirectSource, type DirectSource } from "../../shared/wire/byte-source.js";
import { encodeErrorChunk } from "../../shared/wire/chunks.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import { type Connections, hangUp } from "./connections.js";
import { freeBuffer } from "./free-buffer.js";
import { takeOverReads } from "./quic-streams.js";

/** QUIC may go on acknowledging for a program that no longer takes streams. */
const OPEN_STREAM_TIMEOUT_MS = RESPONSE_TIMEOUT_MS - 1000;
/** A read collects bytes for this long, which saves many calls between the threads. */
const GATHER_MS = 50;
/** Made once, since every response ends with it and an error takes a stack trace. */
const NOT_WANTED = new Error("the response is no longer wanted");

const NO_RANGES = "it offers no ranges, as a node does until it has backfilled";

/** A peer need not offer ranges, so this is reported as a refusal and not as a fault. */
function asRefusal(protocol: string, error: unknown): DirectSource["readInto"] {
  const isUnoffered = error instanceof Error && error.name === "UnsupportedProtocolError";
  if (!isUnoffered || protocol !== PROTOCOL_IDS.blocksByRange) throw error;
  const refusal = asDirectSource([encodeErrorChunk("RESOURCE_UNAVAILABLE", NO_RANGES)]);
  return (target) => refusal.readInto(target);
}

/** Copies what arrives on a stream to its reader's memory. */
function readerOf(stream: Stream): DirectSource["readInto"] {
  const read = takeOverReads(stream);
  let next = read();
  let stop = deferred();
  stream.addEventListener("close", ({ error }) => error && stop.resolve());
  return async (target) => {
    let filled = 0;
    let timer: NodeJS.Timeout | undefined;
    for (stop = deferred(); filled < target.length && stream.status !== "aborted"; ) {
      const piece = await Promise.race([next, stop.promise]);
      if (!piece) break;
      const part = piece.subarray(0, target.length - filled);
      copyInto(asBuffer(target), filled, part);
      filled += part.length;
      next = part.length < piece.length ? Promise.resolve(piece.subarray(part.length)) : read();
      if (part.length === piece.length) freeBuffer(piece);
      if (filled > 0) timer ??= setTimeout(stop.resolve, GATHER_MS);
    }
    clearTimeout(timer);
    if (filled === 0 && stream.status === "aborted") throw new Error("the stream was cut off");
    return filled;
  };
}

/** Sends a request, and returns its response. The main thread bounds how many are open. */
export function sendRequest(
  peers: Connections,
  id: string,
  protocol: string,
  request: Uint8Array,
): DirectSource {
  const closing = new AbortController();
  const { signal } = closing;
  const open = async (): Promise<DirectSource["readInto"]> => {
    // An older connection may be one that a restart of the peer has left behind.
    const connection = present(peers.of(id).connections.at(-1), "a connection");
    const timeout = setTimeout(() => hangUp(connection), OPEN_STREAM_TIMEOUT_MS);
    const stream = await connection
      .newStream(protocol, { signal })
      .finally(() => clearTimeout(timeout));
    if (signal.aborted) stream.abort(NOT_WANTED);
    signal.addEventListener("abort", () => stream.abort(NOT_WANTED));
    const readInto = readerOf(stream);
    stream.send(request);
    await stream.close({ signal });
    return readInto;
  };
  const opened = open().catch((error: unknown) => asRefusal(protocol, error));
  // The first read reports a failure.
  opened.catch(ignore);
  return {
    readInto: (target) => opened.then((readInto) => readInto(target)),
    close: () => closing.abort(NOT_WANTED),
  };
}
