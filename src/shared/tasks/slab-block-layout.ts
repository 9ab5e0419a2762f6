import {
  copyInto,
  copyOf,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint32,
  readUint64,
  writeUint32,
} from "../bytes.js";
import { decodeError } from "../errors.js";
import { merkle } from "../merkle/batch-hasher.js";
import { bodyNode, headerNode } from "../merkle/roots.js";
import {
  type AttestationBytes,
  aggregateOffset,
  BODY_AT,
  HEADER,
  HEADER_BYTES,
  readAttestations,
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

/** A block that is well formed and has its root. Only `ssz` and `aggregate` belong to its slab. */
export class DecodedBlock implements BlockContent {
  readonly slab: Buffer;
  readonly recordAt: number;
  readonly slot: number;
  readonly proposerIndex: number;
  readonly root: Root;
  readonly parentRoot: Root;
  readonly header: Buffer;
  readonly body: Buffer;
  readonly attestations: readonly AttestationBytes[];
  readonly sszBytes: number;
  readonly aggregateCrc: number;

  /** Reads a record that `parseRecord` has checked and `hashRecords` has filled in. */
  constructor(slab: Buffer, recordAt: number) {
    const aggregateAt = PAYLOAD_AT + aggregateOffset(slab, recordAt + PAYLOAD_AT);
    // With a copy of the few bytes before the proof, the rows need not keep the slab.
    const record = copyOf(slab.subarray(recordAt, recordAt + aggregateAt));
    this.slab = slab;
    this.recordAt = recordAt;
    this.header = record.subarray(HEADER_AT, PAYLOAD_AT);
    this.body = record.subarray(PAYLOAD_AT + BODY_AT);
    this.slot = readUint64(this.header, HEADER.slot);
    this.proposerIndex = readUint64(this.header, HEADER.proposerIndex);
    this.parentRoot = readRoot(this.header, HEADER.parentRoot);
    this.root = readRoot(record, ROOT_AT);
    this.attestations = readAttestations(this.body);
    this.sszBytes = readUint32(record, 0);
    this.aggregateCrc = readUint32(record, CRC_AT);
  }

  get stateRoot(): Root {
    return readRoot(this.header, HEADER.stateRoot);
  }

  get ssz(): Buffer {
    return recordPayload(this.slab, this.recordAt);
  }

  /** The proof behind its four-byte SSZ offset: a `MultiMessageAggregate`. */
  get aggregate(): Buffer {
    const payloadAt = this.recordAt + PAYLOAD_AT;
    return this.slab.subarray(payloadAt + BODY_AT + this.body.length, payloadAt + this.sszBytes);
  }
}

export function recordBytes(payloadBytes: number): number {
  return PAYLOAD_AT + payloadBytes;
}

export function startRecord(slab: Buffer, at: number, payloadBytes: number): void {
  writeUint32(slab, at, payloadBytes);
}

export function recordPayload(slab: Buffer, at: number): Buffer {
  return slab.subarray(at + PAYLOAD_AT, at + PAYLOAD_AT + readUint32(slab, at));
}

/** Parses a record's SSZ for `hashRecords`, and derives the proof's CRC from that of the whole. */
export function parseRecord(slab: Buffer, at: number, payloadCrc?: number): ParsedRecord {
  const payload = recordPayload(slab, at);
  const { prefix, body, aggregate } = splitSignedBlock(payload);
  const crc =
    payloadCrc === undefined
      ? crc32c(aggregate)
      : joinCrcs(crc32c(payload.subarray(0, -aggregate.length)), payloadCrc, aggregate.length);
  writeUint32(slab, at + CRC_AT, crc);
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
  return new DecodedBlock(slab, 0);
}
