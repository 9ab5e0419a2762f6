import type { Root } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT } from "../constants.js";
import { isRejection, VerityError } from "../errors.js";
import type { ChainConstants } from "../merkle/roots.js";
import {
  type BlockContent,
  checkAttestationCount,
  checkHistoryLength,
  checkProposer,
  countDistinctData,
  exactProposer,
  stateRootMismatch,
} from "./apply-block.js";
import { type AttestationListener, checkVoters } from "./attestations.js";
import { type CompletedBlock, completeBlock, type PreparedBlock } from "./draft-block.js";
import type { PostState } from "./post-state.js";

// The checks on a block from the network, and their order.

/** What each check found. One that passed, or was not made, is left out. */
interface BlockFaults {
  readonly admission?: VerityError | undefined;
  readonly proof?: VerityError | undefined;
  readonly transition?: VerityError | undefined;
  readonly stateRoot?: VerityError | undefined;
}

/** The reason for which a block is rejected: the first in the protocol's order, whichever check ends first. */
export function firstFault(faults: BlockFaults): VerityError | undefined {
  return faults.admission ?? faults.proof ?? faults.transition ?? faults.stateRoot;
}

export const invalidProof = (): VerityError =>
  new VerityError("INVALID_BLOCK_PROOF", "the block's proof does not verify");

export function unknownParent(parentRoot: Root): VerityError {
  return new VerityError("UNKNOWN_PARENT_BLOCK", `the parent, ${parentRoot}, is not stored`, {
    missingRoot: parentRoot,
  });
}

/** As `unknownParent`, for a block that no parent could help. */
export function besideCheckpoint(parentRoot: Root, checkpointSlot: number): VerityError {
  const message = `the block is neither an ancestor nor a descendant of the checkpoint at slot ${checkpointSlot}`;
  return new VerityError("UNKNOWN_PARENT_BLOCK", message, { missingRoot: parentRoot });
}

function checkSlot(slot: number, parentSlot: number, currentSlot: number): void {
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

/** The checks that need neither the proof nor the parent's state. */
export function checkAdmission(
  block: BlockContent,
  parentSlot: number,
  validatorCount: number,
  clockSlot: number,
): void {
  checkSlot(block.slot, parentSlot, clockSlot);
  checkSigners(block, validatorCount);
}

/** Refuses a block that no parent could make valid, with the reason that its import would give. */
export function checkOrphan(block: BlockContent, validatorCount: number, clockSlot: number): void {
  checkAdmission(block, block.slot - 1, validatorCount, clockSlot);
  checkProposer(block, validatorCount);
  checkHistoryLength(block.slot);
  checkAttestationCount(block);
}

function rejectionOf(check: () => void): VerityError | undefined {
  try {
    check();
    return undefined;
  } catch (error) {
    if (isRejection(error)) return error;
    throw error;
  }
}

/**
 * Makes every check but the proof's, on one thread. The later ones run even if an earlier one fails,
 * so that a trace can show what they would do.
 */
export function runBlockChecks(
  block: PreparedBlock,
  on: {
    readonly constants: ChainConstants;
    readonly parent: PostState;
    readonly clockSlot: number;
  },
  listener?: AttestationListener,
): { readonly post: CompletedBlock | undefined; readonly fault: VerityError | undefined } {
  const { constants, parent, clockSlot } = on;
  let post: CompletedBlock | undefined;
  const admission = rejectionOf(() =>
    checkAdmission(block, parent.slot, parent.validatorCount, clockSlot),
  );
  const transition = rejectionOf(() => {
    post = completeBlock(constants, parent, block, listener);
  });
  const stateRoot =
    post && post.stateRoot !== block.stateRoot
      ? stateRootMismatch(post.stateRoot, block.stateRoot)
      : undefined;
  return { post, fault: firstFault({ admission, transition, stateRoot }) };
}
