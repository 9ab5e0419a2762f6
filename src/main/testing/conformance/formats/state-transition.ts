import { z } from "zod";
import { constantsOf, stateRoot } from "../../../../shared/merkle/roots.js";
import { Block, State } from "../../../../shared/ssz/containers.js";
import { splitState } from "../../../../shared/ssz/state-bytes.js";
import { signedBlockOf } from "../../../../shared/ssz/values.js";
import { decodeBlock } from "../../../../shared/tasks/slab-block-layout.js";
import { stateRootMismatch } from "../../../../shared/transition/apply-block.js";
import { isJustifiable } from "../../../../shared/transition/attestations.js";
import { completeBlock } from "../../../../shared/transition/draft-block.js";
import { encodeState, readPreState } from "../../../../shared/transition/post-state.js";
import { expectEqual, expectRejection, type Verdict } from "../assertions.js";
import { jsonOf } from "../json-values.js";

const transitionVector = z.object({
  pre: jsonOf(State),
  blocks: z.array(jsonOf(Block)),
  postStateRoot: z.string().nullish(),
  rejectionReason: z.string().nullish(),
});

/** A whole transition refuses these blocks earlier, under another reason. */
const SUB_STEP_REASONS = ["BLOCK_SLOT_MISMATCH", "BLOCK_OLDER_THAN_LATEST_HEADER"];

/** Returns the SSZ of the last post-state. A vector's `pre` need not be fit to anchor a database. */
function replay(pre: Uint8Array, blocks: readonly Block[]): Uint8Array {
  const fields = splitState(pre);
  const constants = constantsOf(fields);
  let parent = readPreState(fields, constants);
  let encodePost = (): Uint8Array => pre;
  for (const value of blocks) {
    const block = decodeBlock(signedBlockOf(value));
    const { state, header, diff, stateRoot: computed } = completeBlock(constants, parent, block);
    if (computed !== block.stateRoot) throw stateRootMismatch(computed, block.stateRoot);
    parent = state;
    encodePost = () => encodeState(constants, header, diff, state.history.toBytes());
  }
  return encodePost();
}

export async function checkStateTransition(vector: unknown): Promise<Verdict> {
  const { pre, blocks, postStateRoot, rejectionReason } = transitionVector.parse(vector);
  if (rejectionReason && (blocks.length === 0 || SUB_STEP_REASONS.includes(rejectionReason)))
    return { skipped: "it calls one sub-step, and cannot be replayed as a whole transition" };
  await expectRejection(rejectionReason, () => {
    const post = splitState(replay(State.serialize(pre), blocks));
    if (!rejectionReason) expectEqual("the post-state's root", stateRoot(post), postStateRoot);
  });
  return "passed";
}

const justifiabilityVector = z.object({
  slot: z.int(),
  finalizedSlot: z.int(),
  output: z.object({ isJustifiable: z.boolean() }),
});

export function checkJustifiability(vector: unknown): Verdict {
  const { slot, finalizedSlot, output } = justifiabilityVector.parse(vector);
  expectEqual("isJustifiable", isJustifiable(slot, finalizedSlot), output.isJustifiable);
  return "passed";
}
