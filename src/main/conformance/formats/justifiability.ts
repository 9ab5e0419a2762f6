import { z } from "zod";
import { isJustifiable } from "../../../shared/transition/justifiable.js";
import { expectEqual, type Verdict } from "../assertions.js";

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
