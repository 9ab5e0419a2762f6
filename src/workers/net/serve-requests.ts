import type { Connection, Libp2p, Stream } from "@libp2p/interface";
import { deferred, ignore } from "../../shared/async/promises.js";
import { MIB, RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { COST_BYTES, MAX_REQUEST_BYTES } from "../../shared/net/limits.js";
import type { RequestKind } from "../../shared/net/messages.js";
import { transferCopy } from "../../shared/threads/rpc.js";
import { ChunkScanner } from "../../shared/wire/chunk-scanner.js";
import { RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import type { Connections } from "./connections.js";
import { write } from "./quic-streams.js";
import { ResponseQueue } from "./response-queue.js";

/** Longer than the responder's own limit, whose error chunk says more than a reset does. */
const STREAM_LIFE_MS = RESPONSE_TIMEOUT_MS + 5000;
/** Some clients open Status with no request at all, and wait. */
const EMPTY_STATUS_WAIT_MS = 1000;
/** A write cannot be cancelled, so this much may still go out after the stream is aborted. */
const WRITE_BYTES = MIB;

interface Request {
  readonly bytes: Uint8Array;
  /** Unpacked. It is 0 if the request is malformed, and absent if it is cut short, as a cancelled one is. */
  readonly payloadBytes?: number;
}

/** Resolves as soon as the request is whole or malformed, for not every client closes its side. */
function readRequest(stream: Stream, kind: RequestKind, onExcess: () => void): Promise<Request> {
  const buffer = Buffer.allocUnsafeSlow(MAX_REQUEST_BYTES);
  const scanner = new ChunkScanner(MAX_REQUEST_BYTES, "request");
  const { promise, resolve } = deferred<Request>();
  let sizeBytes = 0;
  const finish = (payloadBytes?: number): void =>
    resolve({ bytes: buffer.subarray(0, sizeBytes), payloadBytes });
  const read = async (): Promise<void> => {
    for await (const piece of stream) {
      if (sizeBytes + piece.byteLength > buffer.length) return onExcess();
      buffer.set(piece.subarray(), sizeBytes);
      sizeBytes += piece.byteLength;
      try {
        const chunk = scanner.scan(buffer, sizeBytes);
        if (chunk) finish(chunk.payloadBytes);
      } catch {
        // The responder finds the same fault, and tells the peer.
        finish(0);
      }
    }
  };
  void read()
    .catch(ignore)
    .then(() => finish());
  if (kind === "status") setTimeout(() => sizeBytes === 0 && finish(), EMPTY_STATUS_WAIT_MS);
  return promise;
}

/** Passes each request to the main thread, and sends its answer as fast as the peer reads. Returns the function that offers or withdraws BlocksByRange. */
export async function serveRequests(
  node: Libp2p,
  peers: Connections,
): Promise<(offersRanges: boolean) => Promise<void>> {
  const queue = new ResponseQueue(peers);
  const { host } = peers;
  let lastId = 0;

  async function handle(kind: RequestKind, stream: Stream, connection: Connection): Promise<void> {
    if (stream.status !== "open") return;
    const peer = peers.of(connection.remotePeer.toString());
    const timer = setTimeout(() => stream.abort(new Error("it took too long")), STREAM_LIFE_MS);
    stream.addEventListener("close", () => clearTimeout(timer));
    const { bytes, payloadBytes } = await readRequest(stream, kind, () =>
      peers.drop(peer, `sent a request of over ${MAX_REQUEST_BYTES} bytes`),
    );
    await peers.throttle(peer, (payloadBytes ?? 0) * COST_BYTES.requestByte);
    const send = async (): Promise<void> => {
      if (stream.status !== "open") return;
      const id = ++lastId;
      await host.respond(id, kind, transferCopy(bytes));
      try {
        for (let piece = await host.nextPiece(id); piece; piece = await host.nextPiece(id)) {
          const isMalformed =
            piece[0] === RESPONSE_CODES.INVALID_REQUEST && payloadBytes !== undefined;
          if (isMalformed && !peer.rateLimits.malformedRequests.take(1))
            peers.drop(peer, "kept sending malformed requests");
          await peers.throttle(peer, Math.max(piece.length, COST_BYTES.leastPiece));
          for (let at = 0; at < piece.length; at += WRITE_BYTES)
            await queue.watch(peer.id, write(stream, piece.subarray(at, at + WRITE_BYTES)));
        }
      } finally {
        await host.closeAnswer(id);
      }
    };
    // Status skips the queue, because it is cheap and a peer that gets none may disconnect.
    await (kind === "status" ? send() : queue.run(peer.id, send));
    await stream.close();
  }

  const offer = (kind: RequestKind): Promise<void> =>
    node.handle(PROTOCOL_IDS[kind], (stream, connection) => handle(kind, stream, connection), {
      force: true,
    });
  await offer("status");
  await offer("blocksByRoot");
  return (offersRanges) =>
    offersRanges ? offer("blocksByRange") : node.unhandle(PROTOCOL_IDS.blocksByRange);
}
