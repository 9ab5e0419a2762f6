import { copyInto, ROOT_BYTES, readRoot } from "../bytes.js";
import { decodeError } from "../errors.js";
import { merkle } from "../merkle/batch-hasher.js";
import { bodyNode, headerNode } from "../merkle/roots.js";
import {
  HEADER,
  HEADER_BYTES,
  readAttestations,
  readHeader,
  splitSignedBlock,
} from "../ssz/block-bytes.js";
import { SignedBlock } from "../ssz/containers.js";
import type { BlockContent } from "../transition/apply-block.js";
import { crc32c, joinCrcs } from "../wire/crc.js";

// A block in a slab is one record: the size of its SSZ, its proof's CRC, its root, its header, and the SSZ.
const CRC_AT = 4;
const ROOT_AT = 8;
const HEADER_AT = ROOT_AT + ROOT_BYTES;
const PAYLOAD_AT = HEADER_AT + HEADER_BYTES;

export const MAX_BLOCK_BYTES = SignedBlock.maxSize;

/** A block that is well formed and has its root. Its bytes belong to its slab. */
export interface DecodedBlock extends BlockContent {
  readonly slab: Buffer;
  readonly recordAt: number;
  readonly ssz: Buffer;
  readonly body: Buffer;
  /** The proof behind its four-byte SSZ offset: a `MultiMessageAggregate`. */
  readonly aggregate: Buffer;
  readonly aggregateCrc: number;
}

export function recordBytes(payloadBytes: number): number {
  return PAYLOAD_AT + payloadBytes;
}

export function startRecord(slab: Buffer, at: number, payloadBytes: number): void {
  slab.writeUInt32LE(payloadBytes, at);
}

export function recordPayload(slab: Buffer, at: number): Buffer {
  return slab.subarray(at + PAYLOAD_AT, at + PAYLOAD_AT + slab.readUInt32LE(at));
}

/** Parses a record's SSZ for `hashRecords`, and derives the proof's CRC from that of the whole. */
export function parseRecord(slab: Buffer, at: number, payloadCrc?: number): ParsedRecord {
  const payload = recordPayload(slab, at);
  const { prefix, body, aggregate } = splitSignedBlock(payload);
  const crc =
    payloadCrc === undefined
      ? crc32c(aggregate)
      : joinCrcs(crc32c(payload.subarray(0, -aggregate.length)), payloadCrc, aggregate.length);
  slab.writeUInt32LE(crc, at + CRC_AT);
  return { at, prefix, attestations: readAttestations(body) };
}

export interface ParsedRecord extends Pick<BlockContent, "attestations"> {
  readonly at: number;
  readonly prefix: Buffer;
}

/** Fills in the root and the header of each record. */
export function hashRecords(slab: Buffer, records: readonly ParsedRecord[]): void {
  const roots = merkle.roots((batch) =>
    records.flatMap(({ prefix, attestations }) => {
      const body = bodyNode(batch, attestations);
      return [headerNode(batch, prefix, body), body];
    }),
  );
  records.forEach(({ at, prefix }, index) => {
    const from = 2 * index * ROOT_BYTES;
    slab.set(roots.subarray(from, from + ROOT_BYTES), at + ROOT_AT);
    slab.set(prefix, at + HEADER_AT);
    slab.set(
      roots.subarray(from + ROOT_BYTES, from + 2 * ROOT_BYTES),
      at + HEADER_AT + HEADER.bodyRoot,
    );
  });
}

export function readRecord(slab: Buffer, recordAt: number): DecodedBlock {
  const ssz = recordPayload(slab, recordAt);
  const header = slab.subarray(recordAt + HEADER_AT, recordAt + PAYLOAD_AT);
  const { body, aggregate } = splitSignedBlock(ssz);
  const { slot, proposerIndex, parentRoot, stateRoot } = readHeader(header);
  const root = readRoot(slab, recordAt + ROOT_AT);
  const attestations = readAttestations(body);
  return {
    slot,
    proposerIndex,
    parentRoot,
    stateRoot,
    root,
    attestations,
    slab,
    recordAt,
    ssz,
    header,
    body,
    aggregate,
    aggregateCrc: slab.readUInt32LE(recordAt + CRC_AT),
  };
}

/** Makes one `SignedBlock` the first record of `slab`. */
export function placeRecord(slab: Buffer, ssz: Uint8Array): void {
  if (ssz.length > MAX_BLOCK_BYTES)
    throw decodeError(`a block of ${ssz.length} bytes is over the limit of ${MAX_BLOCK_BYTES}`);
  startRecord(slab, 0, ssz.length);
  copyInto(slab, PAYLOAD_AT, ssz);
}

/** Decodes one `SignedBlock` in a slab of its own. */
export function decodeBlock(ssz: Uint8Array): DecodedBlock {
  const size = recordBytes(Math.min(ssz.length, MAX_BLOCK_BYTES));
  const slab = Buffer.from(new SharedArrayBuffer(size));
  placeRecord(slab, ssz);
  hashRecords(slab, [parseRecord(slab, 0)]);
  return readRecord(slab, 0);
}
