import { setImmediate } from "node:timers/promises";
import { ignore } from "../../../shared/async/promises.js";
import type { Root } from "../../../shared/bytes.js";
import { messageOf, present, VerityError } from "../../../shared/errors.js";
import { type BlockIdentity, identifyBlocks } from "../../../shared/merkle/block-roots.js";
import { OFFSET_BYTES } from "../../../shared/ssz/layout.js";
import { asDirectSource, type DirectSource } from "../../../shared/wire/byte-source.js";
import { payloadStart } from "../../../shared/wire/chunks.js";
import {
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
} from "../../../shared/wire/requests.js";
import type { SlotRun } from "../../engine/chain/history/slot-runs.js";
import {
  type ReceivedChunk,
  ResponseReader,
  type ResponseReaderOptions,
} from "../../engine/ingest/response-reader.js";
import type { PooledBuffer } from "../../engine/pool/buffer-pool.js";
import { isInvalidBlock } from "../events.js";
import type { SyncPeer } from "./peer-set.js";

/** What one request asks for: a run of slots or, with `root`, one block. */
export interface BlockQuery extends SlotRun {
  readonly root?: Root | undefined;
}

/** A block of a response, of which only the part before the proof has been read. */
export interface ReceivedBlock extends BlockIdentity {
  readonly hasProof: boolean;
  readonly chunk: ReceivedChunk;
}

export interface DownloadOptions extends Pick<ResponseReaderOptions, "bufferBytes" | "take"> {
  readonly signal: AbortSignal;
  /** To keep the block, retain its buffer. What this throws ends the download. */
  onBlock(block: ReceivedBlock): void;
  /** The chunk holds no block of this fork. The download then throws the same error. */
  onMalformed(chunk: ReceivedChunk, error: unknown): void;
}

/** A transport may throw the engine's own errors, which must not pass for this database's. */
function responseOf(
  peer: SyncPeer,
  { from, to, root }: BlockQuery,
  signal: AbortSignal,
): DirectSource {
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

/** Hands on the block of each chunk, as far as the first fault. */
function identify(chunks: readonly ReceivedChunk[], options: DownloadOptions): void {
  const lengths: number[] = [];
  function* starts(): Generator<Buffer> {
    for (const chunk of chunks) {
      const ssz = withoutProof(chunk);
      lengths.push(ssz.length);
      yield ssz;
    }
  }
  let at = 0;
  try {
    for (const { slot, root, parentRoot } of identifyBlocks(starts())) {
      const chunk = present(chunks[at], "the block's chunk");
      const hasProof = present(lengths[at], "its length") < chunk.payloadBytes;
      options.signal.throwIfAborted();
      options.onBlock({ slot, root, parentRoot, hasProof, chunk });
      at++;
    }
  } catch (error) {
    if (isInvalidBlock(error)) options.onMalformed(present(chunks[at], "the bad chunk"), error);
    throw error;
  }
}

/** Reads a response as fast as it arrives, so that a slow import does not make the server time out. */
export async function download(
  peer: SyncPeer,
  query: BlockQuery,
  options: DownloadOptions,
): Promise<void> {
  const { bufferBytes, signal } = options;
  // Blocks are hashed far faster together, so chunks wait here until the turn or their buffer ends.
  const waiting: ReceivedChunk[] = [];
  let turnEnd: Promise<boolean> | undefined;
  const flush = (): void => {
    const chunks = waiting.splice(0);
    turnEnd = undefined;
    try {
      if (chunks.length > 0) identify(chunks, options);
    } finally {
      for (const { buffer } of chunks) buffer.release();
    }
  };
  const take = (minBytes: number): PooledBuffer => {
    flush();
    signal.throwIfAborted();
    return options.take(minBytes);
  };
  // A dropped connection also ends inside a chunk, so the peer is not treated as lying.
  const reader = new ResponseReader(responseOf(peer, query, signal), {
    bufferBytes,
    take,
    cutShortCode: "SOURCE_FAILED",
  });
  signal.addEventListener("abort", () => reader.close());
  try {
    for (;;) {
      const reading = reader.read();
      if (turnEnd && (await Promise.race([turnEnd, reading.then(() => false)]))) flush();
      const chunks = await reading;
      if (chunks.length === 0) return;
      signal.throwIfAborted();
      for (const chunk of chunks) {
        chunk.buffer.retain();
        waiting.push(chunk);
      }
      turnEnd ??= setImmediate(true);
    }
  } finally {
    // The blocks that came before a failure are kept.
    flush();
  }
}
