import { type BlockRef, fromHex, parseRoot, type Root } from "../bytes.js";
import { MAX_REQUEST_BLOCKS } from "../constants.js";
import { decodeError, requireInteger } from "../errors.js";
import { CHECKPOINT_BYTES, checkpointBytes, readCheckpoint } from "../ssz/block-bytes.js";
import { BlocksByRangeRequest, BlocksByRootRequest, Status } from "../ssz/containers.js";
import { decodeSsz } from "../ssz/values.js";
import {
  decodeRequest,
  decodeResponse,
  encodeRequest,
  peerError,
  RESPONSE_CODES,
} from "./chunks.js";

/** The libp2p protocol ids of the three requests. */
export const PROTOCOL_IDS = {
  status: "/leanconsensus/req/status/1/ssz_snappy",
  blocksByRange: "/leanconsensus/req/blocks_by_range/1/ssz_snappy",
  blocksByRoot: "/leanconsensus/req/blocks_by_root/1/ssz_snappy",
} as const;

/** What peers tell each other when they meet. */
export interface PeerStatus {
  /** The sender's finalized checkpoint. */
  readonly finalized: BlockRef;
  /** The sender's head. */
  readonly head: BlockRef;
}

export function statusBytes({ finalized, head }: PeerStatus): Buffer {
  return Buffer.concat([checkpointBytes(finalized), checkpointBytes(head)]);
}

function readStatus(payload: Buffer): PeerStatus {
  decodeSsz(Status, payload);
  return { finalized: readCheckpoint(payload), head: readCheckpoint(payload, CHECKPOINT_BYTES) };
}

/** The bytes of a Status request. The database's `status()` is a fitting argument. */
export function encodeStatusRequest({ finalized, head }: PeerStatus): Uint8Array {
  const checked = ({ slot, root }: BlockRef): BlockRef => ({
    slot: requireInteger("slot", slot),
    root: parseRoot(root),
  });
  return encodeRequest(statusBytes({ finalized: checked(finalized), head: checked(head) }));
}

/** The Status that a peer sent as its request. Throws `DECODE_ERROR`. */
export function decodeStatusRequest(request: Uint8Array): PeerStatus {
  return readStatus(decodeRequest(request, Status.maxSize));
}

/** The Status that a peer answered with. Throws `DECODE_ERROR`, or the peer's own error. */
export function decodeStatusResponse(response: Uint8Array): PeerStatus {
  const [chunk, extra] = decodeResponse(response);
  if (chunk && chunk.code !== RESPONSE_CODES.SUCCESS) throw peerError(chunk);
  if (!chunk || extra) throw decodeError("a Status response has exactly one chunk");
  return readStatus(chunk.payload);
}

/** The bytes of a request for the blocks of `count` slots, at most 1,024. */
export function encodeBlocksByRangeRequest(startSlot: number, count: number): Uint8Array {
  return encodeRequest(
    BlocksByRangeRequest.serialize({
      startSlot: BigInt(requireInteger("startSlot", startSlot)),
      count: BigInt(requireInteger("count", count, 1, MAX_REQUEST_BLOCKS)),
    }),
  );
}

/** The bytes of a request for at most 1,024 blocks by root. */
export function encodeBlocksByRootRequest(roots: readonly Root[]): Uint8Array {
  requireInteger("the number of roots", roots.length, 0, MAX_REQUEST_BLOCKS);
  const request = { roots: roots.map((root) => fromHex(parseRoot(root))) };
  return encodeRequest(BlocksByRootRequest.serialize(request));
}
