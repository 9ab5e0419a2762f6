import { z } from "zod";
import { hasCode, isRejection } from "../../../../shared/errors.js";
import { constantsOf } from "../../../../shared/merkle/roots.js";
import { countValidators } from "../../../../shared/ssz/registry.js";
import { splitState } from "../../../../shared/ssz/state-bytes.js";
import { type Anchor, checkpointAnchor } from "../../../engine/genesis/anchor.js";
import { expectEqual, type Verdict } from "../assertions.js";
import { hexBytes } from "../json-values.js";

const syncVector = z.object({ operation: z.object({ kind: z.string() }) });
const checkpointVector = z.object({
  output: z.object({
    valid: z.boolean(),
    stateBytes: hexBytes,
    validatorCount: z.int(),
    anchorSlot: z.int(),
  }),
});

/** A vector configures no chain, so the state is held against its own time and registry. */
function anchorOf(state: Buffer): Anchor | undefined {
  try {
    return checkpointAnchor(constantsOf(splitState(state)), state);
  } catch (error) {
    if (isRejection(error) || hasCode(error, "INVALID_CHECKPOINT")) return undefined;
    throw error;
  }
}

export function checkSync(vector: unknown): Verdict {
  if (syncVector.parse(vector).operation.kind !== "verify_checkpoint")
    return { skipped: "the engine has no counterpart for the operation" };
  const { valid, stateBytes, validatorCount, anchorSlot } = checkpointVector.parse(vector).output;
  const anchor = anchorOf(stateBytes);
  expectEqual("the checkpoint's validity", anchor !== undefined, valid);
  if (!anchor) return "passed";
  expectEqual("the anchor's slot", anchor.slot, anchorSlot);
  expectEqual("the registry's size", countValidators(anchor.constants), validatorCount);
  return "passed";
}
