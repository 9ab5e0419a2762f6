import { decodeBlock } from "../../shared/tasks/slab-block-layout.js";
import { stateRootMismatch } from "../../shared/transition/apply-block.js";
import { completeBlock } from "../../shared/transition/draft-block.js";
import {
  checkOrphan,
  checkSigners,
  checkSlot,
  unknownParent,
} from "../../shared/transition/pre-transition-checks.js";
import type { Components } from "../chain/database-components.js";

/** Throws what an import would, but does not check the proof, and stores nothing. */
export async function checkBlock(
  {
    chainInfo,
    clock,
    committed,
    postStateOf,
  }: Pick<Components, "chainInfo" | "clock" | "committed" | "postStateOf">,
  ssz: Uint8Array,
): Promise<void> {
  const block = decodeBlock(ssz);
  const parent = committed.latest.node(block.parentRoot);
  if (!parent) {
    checkOrphan(block, chainInfo.validatorCount, clock.slot());
    throw unknownParent(block.parentRoot);
  }
  checkSlot(block.slot, parent.slot, clock.slot());
  checkSigners(block, chainInfo.validatorCount);
  const { stateRoot } = completeBlock(chainInfo.constants, await postStateOf(parent), block);
  if (stateRoot !== block.stateRoot) throw stateRootMismatch(stateRoot, block.stateRoot);
}
