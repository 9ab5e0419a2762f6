import { SILENT_SLOTS } from "../../shared/constants.js";
import { isJustifiable } from "../../shared/transition/justifiable.js";
import { listValidators } from "../../shared/validator-names.js";
import type { ValidatorReport } from "./validator-report.js";

type Facts = Omit<ValidatorReport, "diagnosis">;

const slotsAgo = (slots: number): string => `${slots} ${slots === 1 ? "slot" : "slots"} ago`;

function describeTarget({ target, justified, votesNeeded, stalled }: Facts): string {
  if (!target) return `Justified ${justified.slot}, and no later target has a vote.`;
  const { slot, votes, votesInBlocks } = target;
  if (votes < votesNeeded) return `Target ${slot} has ${votes} of the ${votesNeeded} votes needed.`;
  const enough = `Target ${slot} has ${votes} votes, and needs ${votesNeeded}`;
  return stalled ? `${enough}, but blocks have included only ${votesInBlocks}.` : `${enough}.`;
}

/** After an outage justifiable slots lie far apart, so finality returns some time after the votes do. */
function describeRecovery({
  stalled,
  justified,
  finalized,
  validators,
  votesNeeded,
}: Facts): string | false {
  const voting = validators.filter(({ status }) => status === "voting").length;
  if (!stalled || voting < votesNeeded || justified.slot <= finalized.slot) return false;
  let next = justified.slot + 1;
  while (!isJustifiable(next, finalized.slot)) next++;
  return `Enough validators vote, and justifying slot ${next} next would finalize slot ${justified.slot}.`;
}

export function diagnoseFinality(facts: Facts, anchorSlot: number): string {
  const { stalled, finalized, currentSlot, toSlot, validators } = facts;
  const silent = validators.filter(({ status }) => status === "silent");
  const elsewhere = validators.filter(({ status }) => status === "other-branch");
  const since = silent.reduce((last, it) => Math.max(last, it.lastVoteSlot ?? anchorSlot), 0);
  const age = slotsAgo(Math.max(0, currentSlot - finalized.slot));
  const sentences = [
    `Finality ${stalled ? "has stalled" : "is current"}: finalized ${finalized.slot}, ${age}.`,
    currentSlot - toSlot >= SILENT_SLOTS &&
      `No block or vote is newer than slot ${toSlot}, so all validators have stopped or this node is behind. The rest is as of that slot.`,
    describeTarget(facts),
    currentSlot - toSlot < SILENT_SLOTS && describeRecovery(facts),
    `Silent${silent.length > 0 ? ` since slot ${since}` : ""}: ${listValidators(silent)}.`,
    `On another branch: ${listValidators(elsewhere)}.`,
  ];
  return sentences.filter((sentence) => sentence !== false).join(" ");
}
