import { type BlockRef, fromHex } from "../bytes.js";
import type { AttestationData, Checkpoint } from "./containers.js";

/** The three blocks that a vote names. */
export interface VotePoints {
  readonly head: BlockRef;
  readonly target: BlockRef;
  readonly source: BlockRef;
}

const checkpointOf = ({ root, slot }: BlockRef): Checkpoint => ({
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
