import { proposerOf } from "../../shared/transition/apply-block.js";
import type { CommitSnapshot } from "../engine/chain/reads/commit-snapshot.js";

/** Why a slot has no canonical block or state here. */
export interface SlotExplanation {
  /** `after-head` is a slot that has begun, and whose block may still come. */
  readonly reason: "missed" | "future" | "after-head" | "before-checkpoint";
  /** The same, for people. */
  readonly message: string;
}

export function explainSlot(
  commit: CommitSnapshot,
  slot: number,
  { currentSlot, validatorCount }: { currentSlot: number; validatorCount: number },
): SlotExplanation | undefined {
  const { history, status } = commit;
  const { head } = status;
  const isMissed = slot <= head.slot && !commit.hasCanonicalBlock(slot);
  const above = history.hasState(slot)
    ? undefined
    : history.stateRuns.find(({ from }) => from > slot);
  if (above) {
    const gap = above === history.stateRuns[0] ? "where this database starts" : "in a gap";
    const place = history.hasBody(slot)
      ? "and a writer computes its state once every block below it is stored"
      : gap;
    const message = `it lies before the checkpoint of slot ${above.from}, ${place}`;
    return {
      reason: "before-checkpoint",
      message: `${message}${isMissed ? ", and was missed" : ""}`,
    };
  }
  if (slot <= head.slot && !isMissed) return undefined;
  const side = commit.nodesWithStates().find((node) => node.slot === slot);
  const aside = side ? `; a side branch has ${side.root} there` : "";
  if (isMissed) {
    const message = `the slot was missed by its proposer, validator ${proposerOf(slot, validatorCount)}${aside}`;
    return { reason: "missed", message };
  }
  return slot > currentSlot
    ? {
        reason: "future",
        message: `the slot is still to come: the clock is at slot ${currentSlot}`,
      }
    : {
        reason: "after-head",
        message: `its block is still to come, if it has one: the head is at slot ${head.slot}${aside}`,
      };
}
