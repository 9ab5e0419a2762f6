import { HISTORICAL_ROOTS_LIMIT, MAX_ATTESTATIONS_DATA, MIB } from "../../shared/constants.js";
import { VerityError } from "../../shared/errors.js";
import type { BlockContent } from "../../shared/transition/apply-block.js";
import { checkSigners, checkSlot } from "../../shared/transition/validate-block.js";
import type { PoolLimit } from "../fork-choice/vote-pools.js";

export const DEFAULT_WAITING_POOL: PoolLimit = { entries: 256, bytes: 32 * MIB };

/** Refuses a block that no parent could make valid, with the reason that its import would give. */
export function checkOrphan(
  block: BlockContent,
  validatorCount: number,
  currentSlot: number,
): void {
  const { slot, proposerIndex, attestations } = block;
  checkSlot(slot, slot - 1, currentSlot);
  checkSigners(block, validatorCount);
  const proposer = slot % validatorCount;
  if (proposerIndex !== proposer) {
    throw new VerityError("WRONG_PROPOSER", `the proposer is ${proposer}, not ${proposerIndex}`);
  }
  if (slot > HISTORICAL_ROOTS_LIMIT) {
    throw new VerityError("HISTORY_FULL", `this fork ends at slot ${HISTORICAL_ROOTS_LIMIT}`);
  }
  if (attestations.length > MAX_ATTESTATIONS_DATA) {
    const message = `a block holds at most ${MAX_ATTESTATIONS_DATA} distinct votes`;
    throw new VerityError("TOO_MANY_ATTESTATION_DATA", message);
  }
}
