// Whether this node is the cause, which a diagnosis asks first.

import type { BlockRef } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { counted, listValidators, shortRoot } from "../../../shared/display/names.js";
import { present } from "../../../shared/errors.js";
import { type Bitlist, hasBit, setBitIndexes } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../../shared/ssz/block-bytes.js";
import { storedBlock } from "../chain-at-slot.js";
import type { ListeningLog } from "../record/listening-log.js";
import type { RejectedBlock } from "../rejected/rejected-block-store.js";
import type { RecentVote } from "../votes/seen-votes.js";
import { RECENT_SLOTS, votersOfAny } from "../votes/seen-votes.js";
import type { Cause } from "./causes.js";
import { cause } from "./causes.js";
import { isRecentAt, isStalled } from "./coverage.js";
import type { Findings } from "./findings.js";
import { blocksFinality, having } from "./findings.js";

export interface NodeSources {
  readonly clock: ChainClock;
  readonly listening: ListeningLog;
  listRejected(): Promise<RejectedBlock[]>;
}

function formatDuration(seconds: number): string {
  if (seconds < 120) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const headOf = ({ data }: RecentVote): BlockRef => readCheckpoint(data, ATTESTATION_DATA.head);

/** Those of the last slot are left out, since its block may be on its way. */
const recentVotes = ({ seen, coverage: { toSlot } }: Findings): RecentVote[] => [
  ...seen.votesBetween(toSlot - RECENT_SLOTS, toSlot - 1),
];

function votesForLackingBlocks(findings: Findings): RecentVote[] {
  const { chain } = findings;
  return recentVotes(findings).filter((vote) => {
    const head = headOf(vote);
    return head.slot > chain.finalized.slot && !storedBlock(chain, head.root);
  });
}

/** Adds a rejected block to `problems`. Anyone can send an invalid block, so it takes a sign that the others have accepted it. */
async function withRejection(
  findings: Findings,
  sources: NodeSources,
  problems: Cause[],
): Promise<Cause[]> {
  const { chain, validators } = findings;
  const isHeldUp = problems.length > 0;
  const lacking = votesForLackingBlocks(findings);
  if (chain.isPast || (!isHeldUp && lacking.length === 0)) return problems;

  const votersFrom = (slot: number, votes: readonly RecentVote[]): Bitlist =>
    votersOfAny(
      votes.filter((vote) => headOf(vote).slot >= slot),
      validators.length,
    );
  const votedHeads = new Set(lacking.map((vote) => headOf(vote).root));
  const stored = recentVotes(findings).filter((vote) => storedBlock(chain, headOf(vote).root));
  const followersOf = ({ slot, root }: BlockRef): number[] => {
    // Whoever has voted for a stored block that is as new did not follow the rejected one.
    const others = votersFrom(slot, votedHeads.has(root) ? [] : stored);
    return setBitIndexes(votersFrom(slot, lacking)).filter((it) => !hasBit(others, it));
  };
  const candidates = (await sources.listRejected())
    .flatMap(({ slot, root, parentRoot, ...block }) =>
      slot !== null && root && parentRoot ? { ...block, slot, root, parentRoot } : [],
    )
    .filter(({ root, parentRoot }) => !storedBlock(chain, root) && storedBlock(chain, parentRoot))
    .filter(({ slot, code }) => slot > chain.finalized.slot && code !== "BLOCK_TOO_FAR_IN_FUTURE")
    .sort(
      (a, b) => Number(votedHeads.has(b.root)) - Number(votedHeads.has(a.root)) || a.slot - b.slot,
    );
  const block = candidates.find(({ slot, root, parentRoot }) =>
    isHeldUp && !votedHeads.has(root)
      ? parentRoot === chain.head.root
      : blocksFinality(findings, followersOf({ slot, root }).length),
  );
  if (!block) return problems;
  const followers = followersOf(block).map((index) => present(validators[index], "a voter"));
  const isFollowed = blocksFinality(findings, followers.length);
  const sign = isFollowed
    ? `${counted(followers.length, "validator")} have since voted for blocks that it lacks`
    : "it has had no block since";
  const evidence = `This node rejected block ${shortRoot(block.root)} at slot ${block.slot} (${block.code}), and ${sign}.`;
  const rejection = cause("BLOCK_REJECTED", evidence, followers, [block]);
  // A sync that fails on the block quotes its code. Any other problem may have nothing to do with it.
  const explains = isFollowed || problems.some((it) => it.evidence.includes(block.code));
  return explains ? [rejection, ...problems] : [...problems, rejection];
}

function networkProblem(
  { chain, coverage: { period } }: Findings,
  { listening }: NodeSources,
): Cause[] {
  if (!period?.message || period.state === "LISTENING" || period.state === "SYNCED") return [];
  const when = chain.isPast ? "" : ` when it last ran, in slot ${period.toSlot}`;
  const isNow = period === listening.current && !chain.isPast;
  const has = isNow ? "has a problem" : `had a problem${when}`;
  return [cause(period.state, `This node ${has}: ${period.message}.`)];
}

/** What is wrong with this node. */
export async function nodeProblems(findings: Findings, sources: NodeSources): Promise<Cause[]> {
  const { chain, coverage } = findings;
  const problems = await withRejection(findings, sources, networkProblem(findings, sources));
  const ahead = having(findings, "ahead");
  // In a healthy network, some votes arrive just before their block.
  const isBehind =
    blocksFinality(findings, ahead.length) && !isRecentAt(chain.head.slot, coverage.toSlot);
  if (problems.length === 0 && isBehind && coverage.period?.state !== "SYNCING") {
    const evidence = `This node's head is at slot ${chain.head.slot}, and it lacks the newer blocks that these vote for: ${listValidators(ahead)}.`;
    problems.push(cause("BLOCKS_LACKING", evidence, ahead));
  }
  return problems;
}

/** Whether the node has no news of the last slots. */
export const isStale = ({ chain, coverage }: Findings): boolean =>
  !coverage.period && !isRecentAt(coverage.toSlot, chain.slot);

/** Why the node cannot speak for the present, although nothing is wrong with it. */
export function limitOfKnowledge(findings: Findings, { clock }: NodeSources): Cause | undefined {
  const { chain, coverage } = findings;
  const { period, hasListened, judgedSlot, toSlot } = coverage;
  const secondsToGenesis = Math.ceil(-clock.elapsedMs() / 1000);
  if (secondsToGenesis > 0)
    return cause("BEFORE_GENESIS", `Genesis in ${formatDuration(secondsToGenesis)}.`);
  if (period?.state === "CONNECTING")
    return cause("CONNECTING", "This node has no peer to follow yet.");
  if (period?.state === "SYNCING") {
    const lag = counted(Math.max(0, chain.slot - chain.head.slot), "slot");
    return cause("SYNCING", `This node is syncing, and its head is ${lag} behind the clock.`);
  }
  if (period?.state === "LISTENING" && !hasListened) {
    const evidence = `This node has listened only since slot ${period.fromSlot}, which is too short to say who is missing.`;
    return cause("JUST_STARTED", evidence);
  }
  if (isStale(findings)) {
    const evidence = `This node knows of nothing after slot ${toSlot}: it has no newer block or vote, and is not known to have listened since.`;
    return cause("NOT_LISTENING", evidence);
  }
  if (period || judgedSlot !== undefined || isStalled(chain.finalized.slot, toSlot))
    return undefined;
  return cause(
    "JUST_STARTED",
    "This node has seen too few slots with votes to say who is missing.",
  );
}
