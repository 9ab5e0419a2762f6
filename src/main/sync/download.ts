import { ignore } from "../../shared/async.js";
import { asDirectSource, type DirectSource } from "../../shared/byte-source.js";
import { type BlockRef, ROOT_BYTES, type Root, readRoot, readUint64 } from "../../shared/bytes.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import { merkle } from "../../shared/merkle/batch.js";
import { bodyNode, headerNode } from "../../shared/merkle/roots.js";
import {
  type AttestationBytes,
  HEADER,
  readAttestations,
  splitSignedBlock,
} from "../../shared/ssz/block-bytes.js";
import { OFFSET_BYTES } from "../../shared/ssz/layout.js";
import { payloadStart } from "../../shared/wire/chunks.js";
import {
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
} from "../../shared/wire/requests.js";
import { type ReceivedChunk, ResponseReader } from "../ingest/response-reader.js";
import type { PooledBuffer } from "../pool/buffer-pool.js";
import type { Batch } from "./batch.js";
import type { SyncPeer } from "./peer-set.js";

/** A downloaded block, which has not been checked. */
export interface Download extends BlockRef {
  readonly parentRoot: Root;
  readonly hasProof: boolean;
  readonly chunk: ReceivedChunk;
}

interface DownloadListener {
  /** Memory for the next bytes. It may end the request instead, and then throws. */
  take(minBytes: number): PooledBuffer;
  /** To keep the block, retain the buffer of its chunk. */
  received(block: Download): void;
}

interface ParsedBlock extends Pick<Download, "chunk" | "hasProof"> {
  readonly prefix: Buffer;
  readonly attestations: readonly AttestationBytes[];
}

/** A transport may throw the engine's own errors, which must not pass for this database's. */
function responseOf(peer: SyncPeer, { from, to, root }: Batch, signal: AbortSignal): DirectSource {
  const send = async (): Promise<DirectSource> =>
    asDirectSource(
      await (root && peer.requestRoots
        ? peer.requestRoots(encodeBlocksByRootRequest([root]), signal)
        : peer.requestRange(encodeBlocksByRangeRequest(from, to - from), signal)),
    );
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

/** A `SignedBlock` as far as its proof begins. The second of its offsets says where that is. */
function blockIn(chunk: ReceivedChunk): Buffer {
  const { bytes } = chunk.buffer;
  const start = payloadStart(bytes, chunk, 2 * OFFSET_BYTES);
  if (start.length < 2 * OFFSET_BYTES) return start;
  const length = start.readUInt32LE(OFFSET_BYTES) + OFFSET_BYTES;
  return (start.length < length ? payloadStart(bytes, chunk, length) : start).subarray(0, length);
}

/** Finds each block's root and parent, without its proof. A malformed block throws after those before it. */
function* identify(chunks: readonly ReceivedChunk[]): Generator<Download> {
  const parsed: ParsedBlock[] = [];
  let fault: unknown;
  try {
    for (const chunk of chunks) {
      const block = blockIn(chunk);
      const { prefix, body } = splitSignedBlock(block);
      const hasProof = block.length < chunk.payloadBytes;
      parsed.push({ chunk, prefix, hasProof, attestations: readAttestations(body) });
    }
  } catch (error) {
    fault = error;
  }
  const roots = merkle.roots((batch) =>
    parsed.map(({ prefix, attestations }) =>
      headerNode(batch, prefix, bodyNode(batch, attestations)),
    ),
  );
  yield* parsed.map(({ chunk, prefix, hasProof }, at) => ({
    slot: readUint64(prefix, HEADER.slot),
    root: readRoot(roots, at * ROOT_BYTES),
    parentRoot: readRoot(prefix, HEADER.parentRoot),
    hasProof,
    chunk,
  }));
  if (fault) throw fault;
}

/** Reads a response as fast as it comes, so that a slow import never runs out the server's time. */
export async function download(
  peer: SyncPeer,
  batch: Batch,
  signal: AbortSignal,
  { take, received }: DownloadListener,
): Promise<void> {
  // Blocks are hashed far faster together, so those of one turn of the event loop and one buffer are gathered.
  const gathered: ReceivedChunk[] = [];
  let fault: unknown;
  const handOn = (): void => {
    if (gathered.length === 0 || signal.aborted || fault) return;
    try {
      for (const block of identify(gathered.splice(0))) received(block);
    } catch (error) {
      fault = error;
      reader.close();
    }
  };
  const reader = new ResponseReader(responseOf(peer, batch, signal), {
    bufferBytes: batch.bufferBytes,
    take(minBytes) {
      handOn();
      if (fault || signal.aborted) throw fault ?? signal.reason;
      return take(minBytes);
    },
    // A stream that was dropped reads no differently, so a cut proves no lie.
    cutShortCode: "SOURCE_FAILED",
  });
  signal.addEventListener("abort", () => reader.close());
  try {
    for (let chunks = await reader.read(); chunks.length > 0; chunks = await reader.read()) {
      if (gathered.length === 0) setImmediate(handOn);
      for (const chunk of chunks) gathered.push(chunk);
    }
  } catch (error) {
    handOn();
    fault ??= error;
  }
  handOn();
  reader.close();
  if (fault) throw fault;
}
