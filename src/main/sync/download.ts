import { ignore } from "../../shared/async.js";
import { asDirectSource, type DirectSource } from "../../shared/byte-source.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { OFFSET_BYTES } from "../../shared/ssz/layout.js";
import { payloadStart } from "../../shared/wire/chunks.js";
import {
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
} from "../../shared/wire/requests.js";
import {
  type ReceivedChunk,
  ResponseReader,
  type ResponseReaderOptions,
} from "../ingest/response-reader.js";
import type { Batch } from "./batch.js";
import type { SyncPeer } from "./peer-set.js";

/** A transport may throw the engine's own errors, which must not pass for this database's. */
function responseOf(peer: SyncPeer, { from, to, root, request: { signal } }: Batch): DirectSource {
  const send = async (): Promise<AsyncIterable<Uint8Array>> =>
    root && peer.requestRoots
      ? peer.requestRoots(encodeBlocksByRootRequest([root]), signal)
      : peer.requestRange(encodeBlocksByRangeRequest(from, to - from), signal);
  const response = send().then(asDirectSource);
  const fail = (cause: unknown): never => {
    throw new VerityError("SOURCE_FAILED", `the request failed: ${messageOf(cause)}`, { cause });
  };
  return {
    readInto: (target) => response.then((source) => source.readInto(target)).catch(fail),
    close: () => void response.then((source) => source.close()).catch(ignore),
  };
}

/** A `SignedBlock` as far as its proof begins. The second of its offsets says where that is. */
function withoutProof(chunk: ReceivedChunk): Buffer {
  const start = payloadStart(chunk.buffer.bytes, chunk, 2 * OFFSET_BYTES);
  const length =
    start.length < 2 * OFFSET_BYTES ? 0 : start.readUInt32LE(OFFSET_BYTES) + OFFSET_BYTES;
  const whole = start.length < length ? payloadStart(chunk.buffer.bytes, chunk, length) : start;
  return whole.subarray(0, length);
}

/** Reads a response into `batch.chunks` as fast as it arrives, so that a slow import does not make the server time out. */
export async function download(
  peer: SyncPeer,
  batch: Batch,
  take: ResponseReaderOptions["take"],
  onChunks: () => void,
): Promise<void> {
  const { bufferBytes, request } = batch;
  // A dropped connection also ends inside a chunk, so the peer is not treated as lying.
  const options = { bufferBytes, take, cutShortCode: "SOURCE_FAILED" } as const;
  const reader = new ResponseReader(responseOf(peer, batch), options);
  request.signal.addEventListener("abort", () => reader.close());
  for (let chunks = await reader.read(); chunks.length > 0; chunks = await reader.read()) {
    request.signal.throwIfAborted();
    for (const chunk of chunks) {
      batch.chunks.push({ chunk, ssz: withoutProof(chunk) });
      chunk.buffer.retain();
    }
    onChunks();
  }
}
