import { InFlight } from "../../../shared/async/in-flight.js";
import { type BlockRef, toHex } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import {
  MAX_REQUEST_BLOCKS,
  MIN_SLOTS_FOR_BLOCK_REQUESTS,
  RESPONSE_TIMEOUT_MS,
} from "../../../shared/constants.js";
import { hasCode, isDatabaseError, messageOf, VerityError } from "../../../shared/errors.js";
import {
  BlocksByRangeRequest,
  BlocksByRootRequest,
  Status,
} from "../../../shared/ssz/containers.js";
import { decodeSsz, type SszCodec } from "../../../shared/ssz/values.js";
import type { Logger } from "../../../shared/telemetry.js";
import {
  decodeRequest,
  encodeChunk,
  encodeErrorChunk,
  RESPONSE_CODES,
} from "../../../shared/wire/chunks.js";
import { statusBytes } from "../../../shared/wire/requests.js";
import {
  type ChunkOptions,
  type ChunkPage,
  readChunks,
} from "../../engine/chain/reads/block-chunks.js";
import { locateRoots } from "../../engine/chain/reads/block-id.js";
import { streamBlocks } from "../../engine/chain/reads/block-stream.js";
import type { CommitSnapshot } from "../../engine/chain/reads/commit-snapshot.js";
import type { CommittedChain } from "../../engine/chain/reads/committed-chain.js";
import type { SharedReadDeps } from "../../engine/chain/reads/shared-proofs.js";

/**
 * Each function takes a request's bytes and returns the response's, read only as fast as the caller
 * takes them. A bad request gets an error chunk. Damaged data gets one too, after which the stream
 * throws.
 */
export interface RequestHandlers {
  /** Answers a Status request. */
  status(request: Uint8Array): AsyncIterable<Uint8Array>;
  /** Answers a BlocksByRange request. */
  blocksByRange(request: Uint8Array): AsyncIterable<Uint8Array>;
  /** Answers a BlocksByRoot request. */
  blocksByRoot(request: Uint8Array): AsyncIterable<Uint8Array>;
}

/** Answers peers. Each piece of a response is one chunk, in a buffer that the caller owns. */
export interface Responder extends RequestHandlers {
  /**
   * The same answers without a copy, for a transport. A piece holds whole chunks, may lie in shared
   * memory, and is valid until the next is asked for or the iteration is ended.
   */
  readonly shared: RequestHandlers;
  /** Whether the proofs held cover the last 3,600 slots, as a node must before it offers ranges. */
  mayAdvertiseRanges(): boolean;
}

export interface ResponderDeps {
  readonly committed: CommittedChain;
  readonly chunks: SharedReadDeps;
  readonly clock: ChainClock;
  readonly serveAllProofs: boolean | undefined;
  readonly logger: Logger;
}

const MAX_RESPONSES = 32;
/** Made once, since every response ends with it and an error takes a stack trace. */
const TIMED_OUT = new VerityError("TIMEOUT", `the response took over ${RESPONSE_TIMEOUT_MS} ms`);
const UINT64_LIMIT = 2n ** 64n;

function parseRequest<T>(type: SszCodec<T>, request: Uint8Array): T {
  try {
    return decodeSsz(type, decodeRequest(request, type.maxSize));
  } catch (error) {
    throw new VerityError("INVALID_REQUEST", messageOf(error));
  }
}

export function createResponder(deps: ResponderDeps): Responder {
  const { clock, committed, logger, serveAllProofs } = deps;
  const windowStart = (): number => Math.max(0, clock.slot() - MIN_SLOTS_FOR_BLOCK_REQUESTS);
  const responses = new InFlight("responses", MAX_RESPONSES);

  async function* withErrorChunk(
    respond: () => AsyncIterable<Uint8Array> | Uint8Array[],
  ): AsyncGenerator<Uint8Array> {
    try {
      yield* respond();
    } catch (error) {
      for (const code of ["INVALID_REQUEST", "RESOURCE_UNAVAILABLE"] as const) {
        if (hasCode(error, code)) return yield encodeErrorChunk(code, messageOf(error));
      }
      // Paths and keys are for the operator, not for the peer.
      const isTransient = error instanceof VerityError && !isDatabaseError(error);
      if (!isTransient) logger.error(`cannot answer a peer: ${messageOf(error)}`);
      yield encodeErrorChunk("SERVER_ERROR", isTransient ? error.message : "storage failure");
      if (!isTransient) throw error;
    }
  }

  /** One view serves the whole response. A timer releases it, for a stalled reader never would. */
  async function* serveBlocks(
    select: (commit: CommitSnapshot) => Promise<BlockRef[]>,
    { isShared, emptyProofs }: { isShared: boolean } & Pick<ChunkOptions, "emptyProofs">,
  ): AsyncGenerator<Uint8Array> {
    const release = responses.acquire();
    const over = new AbortController();
    let view: ReturnType<CommittedChain["openView"]> | undefined;
    const end = (): void => {
      release();
      over.abort(TIMED_OUT);
      view?.close();
    };
    const timer = setTimeout(end, RESPONSE_TIMEOUT_MS).unref();
    const read = async <T>(reading: (commit: CommitSnapshot) => Promise<T>): Promise<T> => {
      over.signal.throwIfAborted();
      view ??= committed.openView();
      return committed.read(reading, view.commit());
    };
    const readPage = (blocks: readonly BlockRef[]): Promise<ChunkPage> =>
      read((commit) =>
        readChunks(deps.chunks, commit, blocks, { emptyProofs, bypassesCache: false }),
      );
    try {
      yield* streamBlocks(readPage, await read(select), { signal: over.signal, isShared });
    } finally {
      clearTimeout(timer);
      end();
    }
  }

  function rangeOf(request: Uint8Array): (commit: CommitSnapshot) => Promise<BlockRef[]> {
    const { startSlot, count } = parseRequest(BlocksByRangeRequest, request);
    if (count === 0n || count > MAX_REQUEST_BLOCKS)
      throw new VerityError("INVALID_REQUEST", `count must be 1 to ${MAX_REQUEST_BLOCKS}`);
    if (startSlot + count > UINT64_LIMIT)
      throw new VerityError("INVALID_REQUEST", "the range overflows");
    return async (commit) => {
      const lowest = Math.max(serveAllProofs ? 0 : windowStart(), commit.status.servedFromSlot);
      if (startSlot < lowest)
        throw new VerityError("RESOURCE_UNAVAILABLE", `blocks are served from slot ${lowest}`);
      return commit.canonicalBlocks(Number(startSlot), Number(startSlot + count - 1n));
    };
  }

  const handlers = (isShared: boolean): RequestHandlers => ({
    status: (request) =>
      withErrorChunk(() => {
        // Some clients open the protocol and send nothing.
        if (request.length > 0) parseRequest(Status, request);
        return [encodeChunk(RESPONSE_CODES.SUCCESS, statusBytes(committed.latest.status))];
      }),
    blocksByRange: (request) =>
      withErrorChunk(() => serveBlocks(rangeOf(request), { isShared, emptyProofs: "none" })),
    blocksByRoot: (request) =>
      withErrorChunk(() => {
        const roots = parseRequest(BlocksByRootRequest, request).roots.map(toHex);
        return serveBlocks((commit) => locateRoots(commit, roots), {
          isShared,
          emptyProofs: "anchors",
        });
      }),
  });

  return {
    ...handlers(false),
    shared: handlers(true),
    mayAdvertiseRanges: () => committed.latest.status.servedFromSlot <= windowStart(),
  };
}
