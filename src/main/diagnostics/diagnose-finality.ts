import { SILENT_SLOTS } from "../../shared/constants.js";
import { listValidators } from "../../shared/display/names.js";
import { isJustifiable } from "../../shared/transition/attestations.js";
import type { TargetTally } from "./tally-targets.js";
import type { ValidatorActivity, ValidatorReport } from "./validator-report.js";

type Facts = Omit<ValidatorReport, "diagnosis">;

const slotsAgo = (slots: number): string => `${slots} ${slots === 1 ? "slot" : "slots"} ago`;

const having = ({ validators }: Facts, status: ValidatorActivity["status"]): ValidatorActivity[] =>
  validators.filter((validator) => validator.status === status);

function describeTarget({ target, justified, votesNeeded }: Facts, isLiveStall: boolean): string {
  if (!target) return `Justified ${justified.slot}, and no later target has a vote.`;
  const { slot, votes, votesInBlocks } = target;
  if (votes < votesNeeded) return `Target ${slot} has ${votes} of the ${votesNeeded} votes needed.`;
  const enough = `Target ${slot} has ${votes} votes, and needs ${votesNeeded}`;
  return isLiveStall ? `${enough}, but blocks have included only ${votesInBlocks}.` : `${enough}.`;
}

/** Why the votes of validators on this chain count for nothing or, if enough count, what to wait for. */
function describeVoters(facts: Facts, skipped: TargetTally["skipped"]): string[] {
  const { justified, finalized, votesNeeded, head } = facts;
  const voting = having(facts, "voting");
  // A vote for a justified target only came late.
  const rules = new Set(voting.map(({ index }) => skipped[index]));
  const faults = [...rules].filter((rule) => rule && rule !== "TARGET_ALREADY_JUSTIFIED");
  const sentences = faults.map((rule) => {
    const voters = listValidators(voting.filter(({ index }) => skipped[index] === rule));
    return `Blocks skip the votes of ${voters} by the rule ${rule}.`;
  });
  const counted = voting.filter(({ index }) => !faults.includes(skipped[index]));
  if (counted.length < votesNeeded || justified.slot <= finalized.slot) return sentences;
  // After an outage justifiable slots lie far apart, so finality returns some time after the votes do.
  let next = head.slot + 1;
  while (!isJustifiable(next, finalized.slot)) next++;
  return [...sentences, `Enough validators vote, and the next justifiable slot is ${next}.`];
}

function describeSilent(facts: Facts, checkpointSlot: number): string {
  const silent = having(facts, "silent");
  if (silent.length === 0) return "Silent: none.";
  if (facts.toSlot - checkpointSlot < SILENT_SLOTS)
    return `No vote seen yet, which is usual this early: ${listValidators(silent)}.`;
  const slots = silent.map(({ lastVoteSlot }) => lastVoteSlot ?? checkpointSlot);
  const first = Math.min(...slots);
  const last = Math.max(...slots);
  const since = `slot ${last}${last - first >= SILENT_SLOTS ? " or earlier" : ""}`;
  return `Silent since ${since}: ${listValidators(silent)}.`;
}

export function diagnoseFinality(
  facts: Facts,
  { checkpointSlot, skipped }: Pick<TargetTally, "skipped"> & { readonly checkpointSlot: number },
): string {
  const { stalled, finalized, currentSlot, toSlot } = facts;
  const age = slotsAgo(Math.max(0, currentSlot - finalized.slot));
  const isStale = currentSlot - toSlot >= SILENT_SLOTS;
  const isLiveStall = stalled && !isStale;
  const ahead = having(facts, "ahead");
  const sentences = [
    `Finality ${stalled ? "has stalled" : "is current"}: finalized ${finalized.slot}, ${age}.`,
    isStale &&
      `No block or vote is newer than slot ${toSlot}, so all validators have stopped or this node is behind. The rest is as of that slot.`,
    // In a healthy network, some votes arrive just before their block.
    ahead.length > 0 &&
      `Voting for newer blocks that this node lacks${stalled ? ", as it is behind or has rejected them" : ""}: ${listValidators(ahead)}.`,
    describeTarget(facts, isLiveStall),
    ...(isLiveStall ? describeVoters(facts, skipped) : []),
    describeSilent(facts, checkpointSlot),
    `On another branch: ${listValidators(having(facts, "other-branch"))}.`,
  ];
  return sentences.filter((sentence) => sentence !== false).join(" ");
}
