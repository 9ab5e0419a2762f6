import { ignore } from "../../shared/async.js";
import { asDirectSource, type DirectSource } from "../../shared/byte-source.js";
import { hasCode, messageOf, present, VerityError } from "../../shared/errors.js";
import { identifyBlocks } from "../../shared/merkle/block-roots.js";
import { OFFSET_BYTES } from "../../shared/ssz/layout.js";
import { payloadStart } from "../../shared/wire/chunks.js";
import {
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
} from "../../shared/wire/requests.js";
import { type ReceivedChunk, ResponseReader } from "../ingest/response-reader.js";
import type { PooledBuffer } from "../pool/buffer-pool.js";
import type { Batch, Download } from "./batch.js";
import type { SyncPeer } from "./peer-set.js";

interface DownloadListener {
  /** Memory for the next bytes. It may end the request instead, and then throws. */
  take(minBytes: number): PooledBuffer;
  /** To keep the block, retain the buffer of its chunk. */
  received(block: Download): void;
  /** Gets a whole chunk that is no block. */
  undecodable(chunk: ReceivedChunk, error: unknown): void;
}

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

/** Reads a response as fast as it arrives, so that a slow import does not make the server time out. */
export async function download(
  peer: SyncPeer,
  batch: Batch,
  { take, received, undecodable }: DownloadListener,
): Promise<void> {
  const { signal } = batch.request;
  // Blocks are hashed far faster together, so those of one turn of the event loop and one buffer are gathered.
  const gathered: { chunk: ReceivedChunk; ssz: Buffer }[] = [];
  let fault: unknown;
  const identifyAndEmit = (): void => {
    try {
      if (gathered.length === 0 || signal.aborted || fault) return;
      for (const { slot, root, parentRoot } of identifyBlocks(gathered.map(({ ssz }) => ssz))) {
        const { chunk, ssz } = present(gathered.shift(), "the block's chunk");
        received({ slot, root, parentRoot, chunk, hasProof: ssz.length < chunk.payloadBytes });
      }
    } catch (error) {
      fault = error;
      reader.close();
      const [failed] = gathered;
      if (failed && hasCode(error, "DECODE_ERROR")) undecodable(failed.chunk, error);
    }
  };
  const reader = new ResponseReader(responseOf(peer, batch), {
    bufferBytes: batch.bufferBytes,
    take(minBytes) {
      identifyAndEmit();
      if (fault) throw fault;
      return take(minBytes);
    },
    // A dropped connection also looks like this, so the peer is not treated as lying.
    cutShortCode: "SOURCE_FAILED",
  });
  signal.addEventListener("abort", () => reader.close());
  try {
    for (let chunks = await reader.read(); chunks.length > 0; chunks = await reader.read()) {
      if (gathered.length === 0) setImmediate(identifyAndEmit);
      for (const chunk of chunks) gathered.push({ chunk, ssz: withoutProof(chunk) });
    }
  } catch (error) {
    identifyAndEmit();
    fault ??= error;
  }
  identifyAndEmit();
  reader.close();
  if (fault) throw fault;
}
