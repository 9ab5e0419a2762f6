import type { BlockRef } from "../../shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT, SILENT_SLOTS, STALL_SLOTS } from "../../shared/constants.js";
import { nodeNamesByIndex } from "../../shared/display/names.js";
import { present, requireInteger } from "../../shared/errors.js";
import { plainCheckpointOf, readExactSlot } from "../../shared/ssz/attestation-data.js";
import { forEachSetBit } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../shared/ssz/block-bytes.js";
import { proposerOf } from "../../shared/transition/apply-block.js";
import { supermajority } from "../../shared/transition/attestations.js";
import type { PostState } from "../../shared/transition/post-state.js";
import type { CommitSnapshot } from "../engine/chain/reads/commit-snapshot.js";
import type { VoteData } from "../engine/fork-choice/latest-votes.js";
import { diagnoseFinality } from "./diagnose-finality.js";
import { RECENT_SLOTS, type SeenVotes } from "./seen-votes.js";
import { tallyTargets } from "./tally-targets.js";
import type { ValidatorActivity, ValidatorOptions, ValidatorReport } from "./validator-report.js";

const MIN_WINDOW_SLOTS = 64;

/** What a report is made from, all as of one commit. */
export interface ReportSources {
  readonly commit: CommitSnapshot;
  readonly headState: PostState;
  readonly seen: SeenVotes;
  readonly currentSlot: number;
}

const headOf = ({ data }: { data: Buffer }): BlockRef =>
  readCheckpoint(data, ATTESTATION_DATA.head);

const MARKS = { voting: "+", "other-branch": "x", ahead: "?" };

/** What a vote for this head says of its voter. */
function statusOf(commit: CommitSnapshot, { slot, root }: BlockRef): keyof typeof MARKS {
  if (commit.ancestry(slot, slot)[0]?.root === root) return "voting";
  return slot > commit.status.head.slot && !commit.node(root) ? "ahead" : "other-branch";
}

function countProposals(
  { commit, seen }: ReportSources,
  fromSlot: number,
  toSlot: number,
  firstOpenSlot: number,
): Pick<ValidatorActivity, "proposed" | "missed" | "orphaned">[] {
  const counts = seen.latest.map(() => ({ proposed: 0, missed: 0, orphaned: 0 }));
  // By slot: 1 if some branch has a block there. A set would be slow in a window of days.
  const stored = new Uint8Array(HISTORICAL_ROOTS_LIMIT + 1);
  for (const { slot } of commit.nodes()) stored[slot] = 1;
  for (let slot = fromSlot; slot <= toSlot; slot++) {
    const count = present(counts[proposerOf(slot, counts.length)], "a proposer");
    if (commit.hasCanonicalBlock(slot)) count.proposed++;
    else {
      if (slot < firstOpenSlot || stored[slot]) count.missed++;
      if (stored[slot]) count.orphaned++;
    }
  }
  return counts;
}

/** Each validator's `recentVotes`. */
function drawRecentVotes({ commit, seen }: ReportSources, toSlot: number): string[] {
  const first = Math.min(
    toSlot,
    Math.max(commit.status.checkpoint.slot + 1, toSlot - RECENT_SLOTS + 1),
  );
  const width = toSlot - first + 1;
  const cells = Buffer.alloc(seen.latest.length * width, ".");
  const otherBranch = MARKS["other-branch"].charCodeAt(0);
  for (let slot = first; slot <= toSlot; slot++) {
    for (const vote of seen.votesAt(slot)) {
      const mark = MARKS[statusOf(commit, headOf(vote))].charCodeAt(0);
      forEachSetBit(vote.voters, (validator) => {
        const at = validator * width + slot - first;
        if (cells[at] !== otherBranch) cells[at] = mark;
      });
    }
  }
  const text = cells.toString("latin1");
  return seen.latest.map((_, index) => text.slice(index * width, (index + 1) * width));
}

function describeVote(
  commit: CommitSnapshot,
  vote: VoteData | undefined,
  toSlot: number,
): Pick<ValidatorActivity, "status" | "lastVoteSlot" | "head" | "target" | "onChain"> {
  if (!vote)
    return { status: "silent", lastVoteSlot: null, head: null, target: null, onChain: null };
  const active = statusOf(commit, headOf(vote));
  return {
    status: vote.slot > toSlot - SILENT_SLOTS ? active : "silent",
    lastVoteSlot: vote.slot,
    head: plainCheckpointOf(vote.data, "head", readExactSlot),
    target: plainCheckpointOf(vote.data, "target", readExactSlot),
    onChain: active === "voting",
  };
}

export function reportValidators(
  sources: ReportSources,
  options: ValidatorOptions,
): ValidatorReport {
  const { commit, seen, currentSlot } = sources;
  const { head, justified, finalized, checkpoint } = commit.status;
  const count = seen.latest.length;
  const { nodes = {}, windowSlots = Math.max(MIN_WINDOW_SLOTS, 2 * count) } = options;
  requireInteger("the window", windowSlots, 1, HISTORICAL_ROOTS_LIMIT);
  const names = nodeNamesByIndex(nodes, count);

  const newestBlockSlot = commit.nodes().reduce((newest, { slot }) => Math.max(newest, slot), 0);
  // Judged by the clock, every validator of a stopped or lagging node would be silent.
  const toSlot = Math.max(newestBlockSlot, seen.newestSlot);
  const fromSlot = Math.max(1, toSlot - windowSlots + 1);

  const recentVotes = drawRecentVotes(sources, toSlot);

  const latest = new Map(
    [...new Set(seen.latest)].map((vote) => [vote, describeVote(commit, vote, toSlot)]),
  );
  const lacksBlocks = [...latest.values()].some(({ status }) => status === "ahead");
  const firstOpenSlot = lacksBlocks ? newestBlockSlot : currentSlot;
  const proposals = countProposals(sources, fromSlot, toSlot, firstOpenSlot);
  const validators = seen.latest.map((vote, index): ValidatorActivity => {
    const { status, lastVoteSlot, head, target, onChain } = present(latest.get(vote), "a vote");
    const { proposed, missed, orphaned } = present(proposals[index], "a validator");
    const node = names[index] ?? null;
    const marks = recentVotes[index] ?? "";
    return {
      index,
      node,
      status,
      lastVoteSlot,
      head,
      target,
      onChain,
      proposed,
      missed,
      orphaned,
      recentVotes: marks,
    };
  });
  const { target, skipped } = tallyTargets(commit, sources.headState, seen);
  const facts = {
    stalled: currentSlot - finalized.slot > STALL_SLOTS,
    currentSlot,
    fromSlot,
    toSlot,
    head,
    justified,
    finalized,
    votesNeeded: supermajority(count),
    target,
    validators,
  };
  return {
    diagnosis: diagnoseFinality(facts, { checkpointSlot: checkpoint.slot, skipped }),
    ...facts,
  };
}
