import {
  asBuffer,
  type BlockRef,
  fromHex,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint64,
} from "../bytes.js";
import { setBitIndexes } from "./bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes, readAttestations } from "./block-bytes.js";
import { type AttestationData, BlockBody, type Checkpoint } from "./containers.js";

/** A block as a vote names it. */
export interface VoteCheckpoint<Slot = number | string> {
  /** A valid vote can name a slot that no number holds exactly. That one is given as text. */
  readonly slot: Slot;
  /** As `0x` hex. */
  readonly root: Root;
}

/** An attestation in a form that JSON can hold. */
export interface PlainVote<Slot = number | string> {
  /** The slot in which it was cast. Later blocks may include the same vote again. */
  readonly slot: Slot;
  /** The justified checkpoint that it builds on. */
  readonly source: VoteCheckpoint<Slot>;
  /** The checkpoint that it would justify. */
  readonly target: VoteCheckpoint<Slot>;
  /** The block that it counts for in fork choice. */
  readonly head: VoteCheckpoint<Slot>;
  /** Validator indices, ascending. */
  readonly voters: readonly number[];
}

/** The three blocks that a vote names. */
export interface VotePoints {
  readonly head: BlockRef;
  readonly target: BlockRef;
  readonly source: BlockRef;
}

export const checkpointOf = ({ root, slot }: BlockRef): Checkpoint => ({
  root: fromHex(root),
  slot: BigInt(slot),
});

export function attestationDataOf(
  slot: number,
  { head, target, source }: VotePoints,
): AttestationData {
  return {
    slot: BigInt(slot),
    head: checkpointOf(head),
    target: checkpointOf(target),
    source: checkpointOf(source),
  };
}

/** Reads a slot as a number, or as text if no number holds it exactly. */
export function readExactSlot(bytes: Buffer, at: number): number | string {
  const slot = readUint64(bytes, at);
  return Number.isSafeInteger(slot) ? slot : String(bytes.readBigUInt64LE(at));
}

type ReadSlot<Slot> = (bytes: Buffer, at: number) => Slot;

export function plainCheckpointOf<Slot>(
  data: Buffer,
  point: keyof VotePoints,
  readSlot: ReadSlot<Slot>,
): VoteCheckpoint<Slot> {
  const at = ATTESTATION_DATA[point];
  return { slot: readSlot(data, at + ROOT_BYTES), root: readRoot(data, at) };
}

export function plainDataOf<Slot>(
  data: Buffer,
  readSlot: ReadSlot<Slot>,
): Omit<PlainVote<Slot>, "voters"> {
  return {
    slot: readSlot(data, ATTESTATION_DATA.slot),
    source: plainCheckpointOf(data, "source", readSlot),
    target: plainCheckpointOf(data, "target", readSlot),
    head: plainCheckpointOf(data, "head", readSlot),
  };
}

export function plainVoteOf<Slot>(
  { data, voters }: AttestationBytes,
  readSlot: ReadSlot<Slot>,
): PlainVote<Slot> {
  return { ...plainDataOf(data, readSlot), voters: setBitIndexes(voters) };
}

export function plainVotesOf(body: BlockBody): PlainVote[] {
  const ssz = asBuffer(BlockBody.serialize(body));
  return readAttestations(ssz).map((vote) => plainVoteOf(vote, readExactSlot));
}
