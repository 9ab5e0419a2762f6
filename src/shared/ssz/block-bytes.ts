import {
  type BlockRef,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint32,
  readUint64,
  writeRoot,
  writeUint32,
  writeUint64,
} from "../bytes.js";
import { MAX_PROOF_BYTES, VALIDATOR_REGISTRY_LIMIT } from "../constants.js";
import { decodeError, VerityError } from "../errors.js";
import { type Bitlist, checkBitlist } from "./bitlist.js";
import { OFFSET_BYTES } from "./layout.js";

// Blocks are read in place, by offset: decoding to objects would copy each proof out of its slab.

export const CHECKPOINT_BYTES = 40;
export const ATTESTATION_DATA_BYTES = 128;
export const HEADER_BYTES = 112;

/** Where the fields of a header lie. A block starts with the same four. */
export const HEADER = { slot: 0, proposerIndex: 8, parentRoot: 16, stateRoot: 48, bodyRoot: 80 };
export const ATTESTATION_DATA = { slot: 0, head: 8, target: 48, source: 88 };

const BLOCK_AT = 2 * OFFSET_BYTES;
const BODY_IN_BLOCK = HEADER.bodyRoot + OFFSET_BYTES;
/** Where the body of a `SignedBlock` starts. */
export const BODY_AT = BLOCK_AT + BODY_IN_BLOCK;
const BITS_IN_ATTESTATION = OFFSET_BYTES + ATTESTATION_DATA_BYTES;
/** In place of a proof, pq-devnet-4 has a list, whose offset comes before a signature of 2,536 bytes. */
const DEVNET_4_OFFSET = OFFSET_BYTES + 2536;

export interface Header {
  readonly slot: number;
  readonly proposerIndex: number;
  readonly parentRoot: Root;
  readonly stateRoot: Root;
}

export interface AttestationBytes {
  readonly voters: Bitlist;
  /** An `AttestationData`. */
  readonly data: Buffer;
}

export interface SignedBlockParts {
  /** The first four fields of the block, and so of its header. */
  readonly prefix: Buffer;
  /** A `BlockBody`. */
  readonly body: Buffer;
  /** A `MultiMessageAggregate`. */
  readonly aggregate: Buffer;
}

function expectOffset(bytes: Buffer, at: number, expected: number, field: string): void {
  if (at + OFFSET_BYTES > bytes.length) throw decodeError(`the SSZ ends before the ${field}`);
  if (readUint32(bytes, at) !== expected) throw decodeError(`wrong SSZ offset of the ${field}`);
}

/** Where the aggregate starts, within the `SignedBlock` that lies at `at`. */
export const aggregateOffset = (bytes: Buffer, at: number): number =>
  readUint32(bytes, at + OFFSET_BYTES);

export function splitSignedBlock(bytes: Buffer): SignedBlockParts {
  expectOffset(bytes, 0, BLOCK_AT, "block");
  expectOffset(bytes, BLOCK_AT + HEADER.bodyRoot, BODY_IN_BLOCK, "body");
  const aggregateAt = aggregateOffset(bytes, 0);
  if (aggregateAt < BODY_AT) throw decodeError("wrong SSZ offset of the aggregate");
  const aggregate = bytes.subarray(aggregateAt);
  if (aggregate.length >= OFFSET_BYTES && readUint32(aggregate, 0) === DEVNET_4_OFFSET) {
    const message = "the block is of the fork pq-devnet-4, and this node speaks pq-devnet-5";
    throw new VerityError("UNSUPPORTED_FORK", message);
  }
  proofOf(aggregate);
  return {
    prefix: bytes.subarray(BLOCK_AT, BLOCK_AT + HEADER.bodyRoot),
    body: bytes.subarray(BODY_AT, aggregateAt),
    aggregate,
  };
}

/** All of a `SignedBlock` that comes before its `MultiMessageAggregate`. */
export function signedBlockStart(header: Buffer, body: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(BODY_AT + body.length);
  writeUint32(bytes, 0, BLOCK_AT);
  writeUint32(bytes, OFFSET_BYTES, bytes.length);
  header.copy(bytes, BLOCK_AT, 0, HEADER.bodyRoot);
  writeUint32(bytes, BLOCK_AT + HEADER.bodyRoot, BODY_IN_BLOCK);
  bytes.set(body, BODY_AT);
  return bytes;
}

export function joinSignedBlock(header: Buffer, body: Uint8Array, aggregate: Uint8Array): Buffer {
  return Buffer.concat([signedBlockStart(header, body), aggregate]);
}

/** A `MultiMessageAggregate` with no proof, which is also how any other starts. */
export const EMPTY_AGGREGATE: Uint8Array = Buffer.of(OFFSET_BYTES, 0, 0, 0);

/** The proof inside a `MultiMessageAggregate`. */
export function proofOf(aggregate: Buffer): Buffer {
  expectOffset(aggregate, 0, OFFSET_BYTES, "proof");
  if (aggregate.length - OFFSET_BYTES > MAX_PROOF_BYTES)
    throw decodeError(`a proof is longer than ${MAX_PROOF_BYTES} bytes`);
  return aggregate.subarray(OFFSET_BYTES);
}

export function readAttestations(body: Buffer): AttestationBytes[] {
  expectOffset(body, 0, OFFSET_BYTES, "attestations");
  const listBytes = body.length - OFFSET_BYTES;
  if (listBytes === 0) return [];
  const count = listBytes < OFFSET_BYTES ? 0 : readUint32(body, OFFSET_BYTES) / OFFSET_BYTES;
  const limit = Math.min(VALIDATOR_REGISTRY_LIMIT, listBytes / OFFSET_BYTES);
  if (!Number.isInteger(count) || count < 1 || count > limit)
    throw decodeError("wrong SSZ offset of the first attestation");
  const attestations: AttestationBytes[] = [];
  let start = OFFSET_BYTES * (count + 1);
  for (let next = 1; next <= count; next++) {
    const end =
      next === count ? body.length : OFFSET_BYTES + readUint32(body, OFFSET_BYTES * (next + 1));
    const bitsAt = start + BITS_IN_ATTESTATION;
    if (end < bitsAt || end > body.length) throw decodeError("wrong SSZ offset of an attestation");
    expectOffset(body, start, BITS_IN_ATTESTATION, "aggregation bits");
    const voters = body.subarray(bitsAt, end);
    checkBitlist(voters, VALIDATOR_REGISTRY_LIMIT);
    attestations.push({ voters, data: body.subarray(start + OFFSET_BYTES, bitsAt) });
    start = end;
  }
  return attestations;
}

export function readHeader(header: Buffer): Header {
  return {
    slot: readUint64(header, HEADER.slot),
    proposerIndex: readUint64(header, HEADER.proposerIndex),
    parentRoot: readRoot(header, HEADER.parentRoot),
    stateRoot: readRoot(header, HEADER.stateRoot),
  };
}

export function readCheckpoint(bytes: Buffer, at = 0): BlockRef {
  return { slot: readUint64(bytes, at + ROOT_BYTES), root: readRoot(bytes, at) };
}

export function writeCheckpoint(bytes: Buffer, at: number, { root, slot }: BlockRef): void {
  writeRoot(bytes, at, root);
  writeUint64(bytes, at + ROOT_BYTES, slot);
}

export function checkpointBytes(checkpoint: BlockRef): Buffer {
  const bytes = Buffer.allocUnsafe(CHECKPOINT_BYTES);
  writeCheckpoint(bytes, 0, checkpoint);
  return bytes;
}

/** A copy of `header` with another state root. A post-state holds its header with a zero one. */
export function withStateRoot(header: Uint8Array, stateRoot: Root): Buffer {
  const copy = Buffer.from(header);
  writeRoot(copy, HEADER.stateRoot, stateRoot);
  return copy;
}
