import { type BlockRef, fromHex, toHex } from "../bytes.js";
import type { PlainVote, VoteCheckpoint } from "../plain-vote.js";
import type { AttestationData, BlockBody, Checkpoint } from "./containers.js";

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

const plainSlot = (slot: bigint): number | string =>
  slot <= Number.MAX_SAFE_INTEGER ? Number(slot) : String(slot);

export const plainCheckpoint = ({ slot, root }: Checkpoint): VoteCheckpoint => ({
  slot: plainSlot(slot),
  root: toHex(root),
});

export function plainVoteOf(data: AttestationData, voters: readonly number[]): PlainVote {
  return {
    slot: plainSlot(data.slot),
    source: plainCheckpoint(data.source),
    target: plainCheckpoint(data.target),
    head: plainCheckpoint(data.head),
    voters,
  };
}

export function plainVotesOf({ attestations }: BlockBody): PlainVote[] {
  return attestations.map(({ aggregationBits, data }) =>
    plainVoteOf(data, aggregationBits.getTrueBitIndexes()),
  );
}
