import { ignore } from "../../shared/async.js";
import { asDirectSource, type DirectSource } from "../../shared/byte-source.js";
import { readRoot, readUint64 } from "../../shared/bytes.js";
import { decodeError, messageOf, VerityError } from "../../shared/errors.js";
import { HEADER } from "../../shared/ssz/block-bytes.js";
import { OFFSET_BYTES } from "../../shared/ssz/layout.js";
import { payloadStart } from "../../shared/wire/chunks.js";
import { encodeBlocksByRangeRequest, type PeerStatus } from "../../shared/wire/requests.js";
import { type ReceivedChunk, ResponseReader } from "../ingest/response-reader.js";
import type { PooledBuffer } from "../pool/buffer-pool.js";
import type { Request } from "./machine/standing.js";
import type { Download, SlotRange } from "./machine/terms.js";

/** A source of blocks. */
export interface SyncPeer {
  /** Names the peer in reports. */
  readonly id: string;
  /** What it said in the handshake. */
  readonly status: PeerStatus;
  /**
   * Sends the bytes of a BlocksByRange request. `signal` aborts when the answer is no longer wanted.
   * An answer that is also a `DirectSource` is read as one.
   */
  requestRange(
    request: Uint8Array,
    signal: AbortSignal,
  ): AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>;
}

export interface DownloadListener {
  /** Memory for the next bytes. It may end the request instead, and then throws. */
  take(minBytes: number): PooledBuffer;
  /** Whoever gets the block must release the buffer of its chunk. */
  received(block: Download): void;
}

/** A `SignedBlock` starts with the offsets of its block and its aggregate. */
const BLOCK_AT = 2 * OFFSET_BYTES;

/** A transport may throw the engine's own errors, which must not pass for this database's. */
function responseOf(peer: SyncPeer, { from, to }: SlotRange, signal: AbortSignal): DirectSource {
  const send = async (): Promise<DirectSource> =>
    asDirectSource(await peer.requestRange(encodeBlocksByRangeRequest(from, to - from), signal));
  const response = send();
  return {
    async readInto(target) {
      try {
        return await (await response).readInto(target);
      } catch (cause) {
        const message = `the request failed: ${messageOf(cause)}`;
        throw new VerityError("SOURCE_FAILED", message, { cause });
      }
    },
    close: () => void response.then((source) => source.close()).catch(ignore),
  };
}

/** The machine puts blocks in order by their first fields, before any is decoded. */
function describe(chunk: ReceivedChunk, sizeBytes: number): Download {
  const start = payloadStart(chunk.buffer.bytes, chunk, BLOCK_AT + HEADER.stateRoot);
  if (start.length < BLOCK_AT + HEADER.stateRoot || start.readUInt32LE(0) !== BLOCK_AT)
    throw decodeError("a chunk is not a SignedBlock");
  return {
    slot: readUint64(start, BLOCK_AT + HEADER.slot),
    parentRoot: readRoot(start, BLOCK_AT + HEADER.parentRoot),
    hasProof: start.readUInt32LE(OFFSET_BYTES) + OFFSET_BYTES < chunk.payloadBytes,
    wireBytes: chunk.end - chunk.start,
    sizeBytes,
    chunk,
  };
}

/** Reads a response as fast as it comes, so that a slow import never runs out the server's time. */
export async function requestRange(
  peer: SyncPeer,
  request: Request,
  signal: AbortSignal,
  { take, received }: DownloadListener,
): Promise<void> {
  const reader = new ResponseReader(responseOf(peer, request, signal), {
    bufferBytes: request.bufferBytes,
    take,
    // A stream that was dropped reads no differently, so a cut proves no lie.
    cutShortCode: "SOURCE_FAILED",
  });
  signal.addEventListener("abort", () => reader.close());
  let counted: PooledBuffer | undefined;
  try {
    for (let chunks = await reader.read(); chunks.length > 0; chunks = await reader.read()) {
      for (const chunk of chunks) {
        if (signal.aborted) return;
        const block = describe(chunk, chunk.buffer === counted ? 0 : chunk.buffer.bytes.length);
        counted = chunk.buffer;
        chunk.buffer.retain();
        received(block);
      }
    }
  } finally {
    reader.close();
  }
}
