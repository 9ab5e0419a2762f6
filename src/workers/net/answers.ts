import { setTimeout as sleep } from "node:timers/promises";
import type { Libp2p, Stream } from "@libp2p/interface";
import { deferred } from "../../shared/async.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { MAX_REQUEST_BYTES, MAX_WAITING_REQUESTS } from "../../shared/net/limits.js";
import type { NetworkHost, RequestKind } from "../../shared/net/messages.js";
import { movedCopy } from "../../shared/net/moved-copy.js";
import { ChunkScanner } from "../../shared/wire/chunk-scanner.js";
import { RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import type { Peer } from "./peer.js";
import type { Peers } from "./peers.js";
import { sendLent } from "./send.js";

/** Longer than the responder's own limit, whose error chunk says more than a reset does. */
const STREAM_LIFE_MS = RESPONSE_TIMEOUT_MS + 5000;
/** Some clients open Status with no request at all, and wait. */
const EMPTY_STATUS_WAIT_MS = 1000;

type Send = (piece: Uint8Array) => Promise<void>;

/** Resolves as soon as the request is whole or malformed, for not every client closes its side. */
function readRequest(stream: Stream, kind: RequestKind, onExcess: () => void): Promise<Uint8Array> {
  const buffer = Buffer.allocUnsafeSlow(MAX_REQUEST_BYTES);
  const scanner = new ChunkScanner(MAX_REQUEST_BYTES, "request");
  const request = deferred<Uint8Array>();
  let sizeBytes = 0;
  const finish = (): void => request.resolve(buffer.subarray(0, sizeBytes));
  const finishAtEnd = (): void => {
    if (stream.remoteWriteStatus === "closed" && stream.readBufferLength === 0) finish();
  };
  stream.addEventListener("message", ({ data }) => {
    if (sizeBytes + data.byteLength > buffer.length) return onExcess();
    buffer.set(data.subarray(), sizeBytes);
    sizeBytes += data.byteLength;
    try {
      if (scanner.scan(buffer, sizeBytes)) finish();
      else finishAtEnd();
    } catch {
      // The responder finds the same fault, and tells the peer.
      finish();
    }
  });
  stream.addEventListener("remoteCloseWrite", finishAtEnd);
  stream.addEventListener("close", finish);
  finishAtEnd();
  if (kind === "status") void sleep(EMPTY_STATUS_WAIT_MS).then(() => sizeBytes === 0 && finish());
  return request.promise;
}

/** Passes each request to the main thread, and sends its answer as fast as the peer reads. */
export async function answerRequests(node: Libp2p, peers: Peers, host: NetworkHost): Promise<void> {
  async function answer(
    peer: Peer,
    kind: RequestKind,
    request: Uint8Array,
    send: Send,
  ): Promise<void> {
    const id = await host.respond(kind, movedCopy(request));
    try {
      for (let piece = await host.nextPiece(id); piece; piece = await host.nextPiece(id)) {
        const isMalformed = piece[0] === RESPONSE_CODES.INVALID_REQUEST;
        if (isMalformed && peer.malformedRequests.spend(1) > 0)
          peers.drop(peer.id, "kept sending malformed requests");
        await peers.pace(peer, piece.length);
        await send(piece);
      }
    } finally {
      void host.closeAnswer(id);
    }
  }

  for (const kind of Object.keys(PROTOCOL_IDS) as RequestKind[]) {
    await node.handle(PROTOCOL_IDS[kind], async (stream, connection) => {
      if (stream.status !== "open") return;
      const peer = peers.connectedPeer(connection.remotePeer.toString());
      const timer = setTimeout(() => stream.abort(new Error("it took too long")), STREAM_LIFE_MS);
      stream.addEventListener("close", () => clearTimeout(timer));
      const request = await readRequest(stream, kind, () =>
        peers.drop(peer.id, `sent a request of over ${MAX_REQUEST_BYTES} bytes`),
      );
      if (peer.openRequests.pendingCount >= MAX_WAITING_REQUESTS)
        return peers.drop(peer.id, "made too many requests");
      await peer.openRequests(async () => {
        if (stream.status !== "open") return;
        await answer(peer, kind, request, (piece) => sendLent(stream, connection, piece));
      });
      await stream.close();
    });
  }
}
