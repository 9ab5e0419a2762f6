// Why finality has stalled, once this node is known not to be the cause.

import type { BlockRef } from "../../../shared/bytes.js";
import { SILENT_SLOTS } from "../../../shared/constants.js";
import { formatSlots, listValidators } from "../../../shared/display/names.js";
import { present } from "../../../shared/errors.js";
import { groupBy } from "../../../shared/lists.js";
import type { Bitlist } from "../../../shared/ssz/bitlist.js";
import { countSetBits, hasBit, setBitIndexes } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../../shared/ssz/block-bytes.js";
import { proposerOf } from "../../../shared/transition/apply-block.js";
import { finalizes, isJustifiable } from "../../../shared/transition/attestations.js";
import type { Tally } from "../../../shared/transition/post-state.js";
import type { BlockNode } from "../../engine/fork-choice/block-tree.js";
import type { ChainAtSlot } from "../chain-at-slot.js";
import type { RecentVote } from "../votes/seen-votes.js";
import { RECENT_SLOTS, slotOfVote, votersOfAny } from "../votes/seen-votes.js";
import type { Cause } from "./causes.js";
import { cause } from "./causes.js";
import { blocksLackVotes, isRecentAt, lacksBlocksAndGossip } from "./coverage.js";
import type { Findings } from "./findings.js";
import { blocksFinality, having } from "./findings.js";
import type { ValidatorActivity } from "./validator-report.js";

/** An honest validator's target lags its head by three blocks, and a few more while blocks catch up. */
const MAX_TARGET_LAG_BLOCKS = 8;

/** How many justifiable slots ahead the proposers are looked at. */
const MAX_SLOTS_FORESEEN = 32;

const targetOf = ({ data }: { data: Buffer }): BlockRef =>
  readCheckpoint(data, ATTESTATION_DATA.target);

/** The canonical blocks that could be justified between two slots, both left out. */
function* justifiableBetween(
  { head, state }: ChainAtSlot,
  after: number,
  before: number,
): Generator<BlockNode> {
  for (let slot = after + 1; slot < before; slot++) {
    const block = isJustifiable(slot, state.finalized.slot) ? head.atOrBefore(slot) : undefined;
    if (block?.slot === slot) yield block;
  }
}

function nextJustifiable({ state }: ChainAtSlot, fromSlot: number): number {
  let slot = fromSlot;
  while (!isJustifiable(slot, state.finalized.slot)) slot++;
  return slot;
}

/** The justifiable slots that have had their chance of a block, newest first. */
function lastJustifiable({ chain, coverage }: Findings, count: number): number[] {
  const finalizedSlot = chain.state.finalized.slot;
  const slots: number[] = [];
  const lastSlot = Math.max(chain.head.slot, coverage.toSlot - 1);
  for (let slot = lastSlot; slot >= finalizedSlot && slots.length < count; slot--)
    if (isJustifiable(slot, finalizedSlot)) slots.push(slot);
  return slots;
}

function skippedVotes({ tally }: Findings, voting: readonly ValidatorActivity[]): Cause[] {
  const rules = new Set(voting.map(({ index }) => tally.skipped[index]));
  // A vote for a justified target may only have come late.
  return [...rules].flatMap((rule) => {
    if (!rule || rule === "TARGET_ALREADY_JUSTIFIED") return [];
    const voters = voting.filter(({ index }) => tally.skipped[index] === rule);
    const evidence = `Blocks skip the votes of ${listValidators(voters)} by the rule ${rule}.`;
    return cause("VOTES_SKIPPED", evidence, voters);
  });
}

function stuckTarget({ chain, tally }: Findings, voting: readonly ValidatorActivity[]): Cause[] {
  const [next] = justifiableBetween(chain, chain.state.justified.slot, chain.head.slot);
  if (!next || chain.head.depth - next.depth < MAX_TARGET_LAG_BLOCKS) return [];
  const dueSlot = chain.head.atDepth(next.depth + MAX_TARGET_LAG_BLOCKS).slot;
  const stuck = voting.filter(
    ({ index, head }) =>
      tally.skipped[index] === "TARGET_ALREADY_JUSTIFIED" && Number(head?.slot) >= dueSlot,
  );
  if (stuck.length === 0) return [];
  const evidence = `The target of ${listValidators(stuck)} is stuck at a slot that is justified already, although slot ${next.slot} could be justified next.`;
  return [cause("TARGET_STUCK", evidence, stuck, [next])];
}

/**
 * The last two justifications, if validators could have finalized with each and did not. One alone is
 * usual: the first after an outage passes over the targets that too few voted for.
 */
function fruitlessJustifications(findings: Findings): Cause[] {
  const { chain } = findings;
  const { finalized, justifiedSlots, tallies } = chain.state;
  const [first, second, third] = setBitIndexes(justifiedSlots)
    .slice(-3)
    .map((index) => finalized.slot + 1 + index);
  if (first === undefined || second === undefined || third === undefined) return [];
  const isPassedOver = ({ root }: BlockRef): boolean => {
    const voters = tallies.find((tally) => tally.root === root)?.voters;
    return !voters || !blocksFinality(findings, countSetBits(voters));
  };
  const isInRow = (source: number, target: number): boolean =>
    finalizes({ slot: source }, { slot: target }, finalized.slot);
  const earlier = [...justifiableBetween(chain, first, second)].find(isPassedOver);
  const later = [...justifiableBetween(chain, second, third)].find(isPassedOver);
  const justified = `Slots ${first}, ${second} and ${third} were justified`;
  if (earlier && later) {
    const evidence = `${justified}, but each time the targets skip a justifiable slot, such as ${earlier.slot} and ${later.slot}, so nothing is finalized.`;
    return [cause("TARGETS_SKIP_SLOTS", evidence, [], [earlier, later])];
  }
  if (!isInRow(first, second) || !isInRow(second, third)) return [];
  const evidence = `${justified} in a row, but by votes with an older source, so nothing is finalized.`;
  return [cause("SOURCE_STUCK", evidence)];
}

/** Honest validators disagree for a slot or two, so the slots before must show it too. */
function splitTargets(findings: Findings, counting: readonly ValidatorActivity[]): Cause[] {
  const { seen, coverage, tally, votesNeeded, validators } = findings;
  if (counting.length < votesNeeded || (tally.target?.votes ?? 0) >= votesNeeded) return [];
  const lastSlot = (coverage.judgedSlot ?? coverage.toSlot) - SILENT_SLOTS;
  const earlier = [...seen.votesBetween(lastSlot - SILENT_SLOTS, lastSlot)];
  const isEnough = (votes: readonly RecentVote[]): boolean =>
    countSetBits(votersOfAny(votes, validators.length)) >= votesNeeded;
  const byTarget = groupBy(earlier, (vote) => targetOf(vote).root);
  if (!isEnough(earlier) || [...byTarget.values()].some(isEnough)) return [];

  const groups = [...groupBy(counting, ({ target }) => target?.root).values()];
  if (groups.length < 2) return [];
  const largest = groups.sort((a, b) => b.length - a.length).slice(0, 4);
  const targets = largest.map(([voter]) =>
    targetOf(present(seen.latest[voter?.index ?? 0], "a vote")),
  );
  const shares = largest.map(
    (group, at) => `slot ${targets[at]?.slot} by ${listValidators(group)}`,
  );
  const evidence = `The votes are split among ${groups.length} targets, and none gets the ${votesNeeded} needed: ${shares.join("; ")}.`;
  return [cause("TARGETS_SPLIT", evidence, counting, targets)];
}

/** Said only once a block has followed the slot by which a target had enough votes. */
function votesNotIncluded({ chain, seen, tally, votesNeeded, validators }: Findings): Cause[] {
  const { head, state } = chain;
  if ((tally.target?.votes ?? 0) < votesNeeded) return [];
  const votes = [...seen.votesBetween(head.slot - RECENT_SLOTS, head.slot), ...seen.latestVotes()];
  const inTime = groupBy(
    votes.filter((vote) => slotOfVote(vote) < head.slot),
    (vote) => targetOf(vote).root,
  );
  const votesIn = (lists: readonly { voters: Bitlist }[]): number =>
    countSetBits(votersOfAny(lists, validators.length));
  const includedFor = ({ root }: BlockRef): Tally[] =>
    state.tallies.filter((it) => it.root === root);
  // Just after the target has moved on, the one before it still shows what blocks do.
  const target = [...justifiableBetween(chain, state.justified.slot, head.slot)].findLast(
    (block) =>
      inTime.has(block.root) &&
      votesIn([...(inTime.get(block.root) ?? []), ...includedFor(block)]) >= votesNeeded,
  );
  if (!target) return [];
  const evidence = `Target ${target.slot} had the ${votesNeeded} votes needed before slot ${head.slot}, but the blocks up to there have included only ${votesIn(includedFor(target))} of them.`;
  return [cause("VOTES_NOT_INCLUDED", evidence, [], [target, head])];
}

/** Validators that have only just come back have not had their turns to propose. */
function noBlocks({ seen, coverage }: Findings): Cause[] {
  const { newestBlockSlot, toSlot } = coverage;
  const afterSlot = Math.max(newestBlockSlot, toSlot - RECENT_SLOTS);
  const [vote] = seen.votesBetween(afterSlot, toSlot - SILENT_SLOTS);
  const evidence = `There is no block since slot ${newestBlockSlot}${vote ? ", although there are votes" : ""}.`;
  return vote || lacksBlocksAndGossip(coverage) ? [cause("NO_BLOCKS", evidence)] : [];
}

/** Whether its next block is unlikely to come, or to be on this chain. */
function failsToPropose(
  { chain, seen, validators }: Findings,
  validator: ValidatorActivity,
): boolean {
  const { index, status } = validator;
  if (status === "silent" || status === "other-branch") return true;
  const { head } = chain;
  const lastTurn = head.slot - proposerOf(head.slot + validators.length - index, validators.length);
  // One that has only just come back missed its last turns for that reason.
  const wasVoting = [...seen.votesAt(lastTurn - 1)].some(({ voters }) => hasBit(voters, index));
  const turns = [lastTurn, Math.max(0, lastTurn - validators.length)];
  return wasVoting && !turns.some((slot) => chain.commit.hasCanonicalBlock(slot));
}

/** Justifiable slots lie at squares and pronic numbers, so they can fall to the same proposers for ever. */
function missingProposers(findings: Findings): Cause | undefined {
  const { chain, validators } = findings;
  const { commit, state } = chain;
  const missing = new Set<ValidatorActivity>();
  const [last = 0, beforeLast = 0] = lastJustifiable(findings, 2);
  let lastHasBlock = commit.hasCanonicalBlock(last);
  if (lastHasBlock && last > state.justified.slot && commit.hasCanonicalBlock(beforeLast))
    return undefined;
  let slot = last;
  for (let count = 0; count < MAX_SLOTS_FORESEEN; count++) {
    slot = nextJustifiable(chain, slot + 1);
    const proposer = present(validators[proposerOf(slot, validators.length)], "a proposer");
    const hasBlock = !failsToPropose(findings, proposer);
    if (hasBlock && lastHasBlock) break;
    if (!hasBlock) missing.add(proposer);
    lastHasBlock = hasBlock;
  }
  if (missing.size === 0) return undefined;
  const proposers = [...missing].sort((a, b) => a.index - b.index);
  const evidence = `Finality needs blocks in two justifiable slots in a row, and there are none before slot ${slot} without ${listValidators(proposers)}.`;
  return cause("PROPOSERS_MISSING", evidence, proposers);
}

function tooFewVotes({ chain, tally: { target }, votesNeeded }: Findings): Cause {
  if (target && target.votes < votesNeeded) {
    const evidence = `Target ${target.slot} has ${target.votes} of the ${votesNeeded} votes needed.`;
    return cause("TOO_FEW_VOTES", evidence, [], [target]);
  }
  const evidence = `Slot ${chain.justified.slot} is justified, but fewer than the ${votesNeeded} validators needed cast votes that count.`;
  return cause("TOO_FEW_VOTES", evidence);
}

function recovering(findings: Findings): Cause {
  const { chain, coverage, tally, votesNeeded } = findings;
  const empty = lastJustifiable(findings, 4).filter((it) => !chain.commit.hasCanonicalBlock(it));
  const ranges = empty.reverse().map((slot) => ({ fromSlot: slot, toSlot: slot }));
  const missed =
    empty.length > 0 ? ` No block came in the justifiable ${formatSlots(ranges)}.` : "";
  const { target } = tally;
  if (target && target.votes >= votesNeeded) {
    const evidence = `Enough validators vote, and the next block can justify slot ${target.slot}.`;
    return cause("RECOVERING", evidence + missed, [], [target]);
  }
  // Votes for the head itself are still to come.
  const fromHead = nextJustifiable(chain, chain.head.slot);
  const next =
    fromHead === chain.head.slot
      ? fromHead
      : nextJustifiable(chain, Math.max(fromHead, coverage.toSlot));
  const evidence = `Enough validators vote, and the next justifiable slot is ${next}.`;
  return cause("RECOVERING", evidence + missed);
}

export function stallCauses(findings: Findings): Cause[] {
  const { chain, seen, coverage, votesNeeded } = findings;
  const voting = having(findings, "voting");
  const skipped = skippedVotes(findings, voting);
  const fruitless = fruitlessJustifications(findings);
  // Validators that skip a slot hold their target until the one after it.
  const stuck = fruitless.length > 0 ? [] : stuckTarget(findings, voting);
  const wasted = new Set([...skipped, ...stuck].flatMap(({ validators }) => validators));
  const counting = voting.filter(({ index }) => !wasted.has(index));
  const undecided = having(findings, "unknown").length + having(findings, "ahead").length;

  const causes = [...skipped, ...stuck];
  if (counting.length + undecided < votesNeeded) causes.push(tooFewVotes(findings));
  if (blocksLackVotes(chain, coverage, seen.newestSlot)) {
    const newer = seen.newestSlot < 0 ? "" : ` newer than slot ${seen.newestSlot}`;
    causes.push(cause("NO_VOTES_IN_BLOCKS", `The blocks hold no vote${newer}.`));
  }
  const obstacles = [
    ...splitTargets(findings, counting),
    ...fruitless,
    ...votesNotIncluded(findings),
    ...noBlocks(findings),
  ];
  if (counting.length < votesNeeded || obstacles.length > 0) return [...causes, ...obstacles];
  // Blocks alone may show only votes from before an outage began.
  const recent = counting.filter(({ lastVoteSlot }) =>
    isRecentAt(lastVoteSlot ?? -1, coverage.toSlot),
  );
  if (recent.length < votesNeeded) return causes;
  return [...causes, missingProposers(findings) ?? recovering(findings)];
}
