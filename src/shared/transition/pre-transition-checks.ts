import type { Root } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT } from "../constants.js";
import { VerityError } from "../errors.js";
import {
  type BlockContent,
  checkAttestationCount,
  checkHistoryLength,
  checkProposer,
  countDistinctData,
  exactProposer,
} from "./apply-block.js";
import { checkVoters } from "./attestations.js";

// The checks that a block from the network meets before its proof and the transition.

export function unknownParent(parentRoot: Root): VerityError {
  return new VerityError("UNKNOWN_PARENT_BLOCK", `the parent, ${parentRoot}, is not stored`, {
    missingRoot: parentRoot,
  });
}

export function checkSlot(slot: number, parentSlot: number, currentSlot: number): void {
  if (slot - parentSlot > HISTORICAL_ROOTS_LIMIT) {
    const message = `the block is more than ${HISTORICAL_ROOTS_LIMIT} slots past its parent`;
    throw new VerityError("BLOCK_SLOT_GAP_TOO_LARGE", message);
  }
  if (slot > currentSlot + 1)
    throw new VerityError("BLOCK_TOO_FAR_IN_FUTURE", `the clock is only at slot ${currentSlot}`);
}

/** No vote appears twice, and every signer is in the registry. */
export function checkSigners(block: BlockContent, validatorCount: number): void {
  const { attestations, proposerIndex } = block;
  if (countDistinctData(attestations) < attestations.length)
    throw new VerityError("DUPLICATE_ATTESTATION_DATA", "the block holds the same vote twice");
  for (const { voters } of attestations) {
    checkVoters(voters, validatorCount, "VALIDATOR_INDEX_OUT_OF_RANGE");
  }
  if (proposerIndex >= validatorCount) {
    const message = `proposer ${exactProposer(block)} is not among ${validatorCount} validators`;
    throw new VerityError("PROPOSER_INDEX_OUT_OF_RANGE", message);
  }
}

/** Refuses a block that no parent could make valid, with the reason that its import would give. */
export function checkOrphan(block: BlockContent, validatorCount: number, clockSlot: number): void {
  checkSlot(block.slot, block.slot - 1, clockSlot);
  checkSigners(block, validatorCount);
  checkProposer(block, validatorCount);
  checkHistoryLength(block.slot);
  checkAttestationCount(block);
}
