import { setTimeout as sleep } from "node:timers/promises";
import type { Libp2p, Stream } from "@libp2p/interface";
import { deferred } from "../../shared/async.js";
import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import {
  COST_PER_REQUEST_BYTE,
  MAX_REQUEST_BYTES,
  MIN_PIECE_COST_BYTES,
} from "../../shared/net/limits.js";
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

interface Request {
  readonly bytes: Uint8Array;
  /** Unpacked, or 0 if it is malformed. */
  readonly payloadBytes: number;
}

type Send = (piece: Uint8Array) => Promise<void>;

/** Resolves as soon as the request is whole or malformed, for not every client closes its side. */
function readRequest(stream: Stream, kind: RequestKind, onExcess: () => void): Promise<Request> {
  const buffer = Buffer.allocUnsafeSlow(MAX_REQUEST_BYTES);
  const scanner = new ChunkScanner(MAX_REQUEST_BYTES, "request");
  const request = deferred<Request>();
  let sizeBytes = 0;
  let payloadBytes = 0;
  const finish = (): void =>
    request.resolve({ bytes: buffer.subarray(0, sizeBytes), payloadBytes });
  const finishAtEnd = (): void => {
    if (stream.remoteWriteStatus === "closed" && stream.readBufferLength === 0) finish();
  };
  stream.addEventListener("message", ({ data }) => {
    if (sizeBytes + data.byteLength > buffer.length) return onExcess();
    buffer.set(data.subarray(), sizeBytes);
    sizeBytes += data.byteLength;
    try {
      const chunk = scanner.scan(buffer, sizeBytes);
      payloadBytes = chunk?.payloadBytes ?? 0;
      if (chunk) finish();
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
    request: Request,
    send: Send,
  ): Promise<void> {
    await peers.pace(peer, request.payloadBytes * COST_PER_REQUEST_BYTE);
    const id = await host.respond(kind, movedCopy(request.bytes));
    try {
      for (let piece = await host.nextPiece(id); piece; piece = await host.nextPiece(id)) {
        const isMalformed = piece[0] === RESPONSE_CODES.INVALID_REQUEST;
        if (isMalformed && peer.malformedRequests.spend(1) > 0)
          peers.drop(peer.id, "kept sending malformed requests");
        await peers.pace(peer, Math.max(piece.length, MIN_PIECE_COST_BYTES));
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
      const serve = async (): Promise<void> => {
        if (stream.status !== "open") return;
        await answer(peer, kind, request, (piece) => sendLent(stream, connection, piece));
      };
      // Status costs next to nothing, and a peer that gets none may take this node for dead.
      await (kind === "status" ? serve() : peer.openRequests(serve));
      await stream.close();
    });
  }
}
