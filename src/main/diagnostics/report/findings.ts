import type { ChainAtSlot } from "../chain-at-slot.js";
import type { SeenVotes } from "../votes/seen-votes.js";
import type { Coverage } from "./coverage.js";
import type { TargetTally } from "./tally-targets.js";
import type { ValidatorActivity } from "./validator-report.js";

/** What a diagnosis is made from. */
export interface Findings {
  readonly chain: ChainAtSlot;
  readonly seen: SeenVotes;
  readonly coverage: Coverage;
  readonly tally: TargetTally;
  readonly votesNeeded: number;
  readonly validators: readonly ValidatorActivity[];
}

export const having = (
  { validators }: Findings,
  status: ValidatorActivity["status"],
): ValidatorActivity[] => validators.filter((validator) => validator.status === status);

/** Whether the others are too few without so many validators. */
export const blocksFinality = ({ validators, votesNeeded }: Findings, count: number): boolean =>
  validators.length - count < votesNeeded;
