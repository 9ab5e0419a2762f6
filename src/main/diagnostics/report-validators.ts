import { type BlockRef, refOf } from "../../shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT, SILENT_SLOTS, STALL_SLOTS } from "../../shared/constants.js";
import { present, requireInteger } from "../../shared/errors.js";
import { plainCheckpoint } from "../../shared/ssz/attestation-data.js";
import { countSetBits, forEachSetBit, hasBit, setBitIndexes } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../shared/ssz/block-bytes.js";
import { AttestationData } from "../../shared/ssz/containers.js";
import { supermajority } from "../../shared/transition/attestations.js";
import type { PostState } from "../../shared/transition/post-state.js";
import { nodeNamesByIndex } from "../../shared/validator-names.js";
import type { CommitSnapshot } from "../chain/reads/commit-snapshot.js";
import { diagnoseFinality } from "./diagnose-finality.js";
import { attestationsOf, RECENT_SLOTS, type SeenVote, type SeenVotes } from "./seen-votes.js";
import type {
  TargetProgress,
  ValidatorActivity,
  ValidatorOptions,
  ValidatorReport,
} from "./validator-report.js";

const MIN_WINDOW_SLOTS = 64;

/** What a report is made from, all as of one commit. */
export interface ReportSources {
  readonly commit: CommitSnapshot;
  readonly headState: PostState;
  readonly seen: SeenVotes;
  readonly currentSlot: number;
}

const isOnChain = (commit: CommitSnapshot, { slot, root }: BlockRef): boolean =>
  commit.ancestry(slot, slot)[0]?.root === root;

const headOf = ({ data }: { data: Buffer }): BlockRef =>
  readCheckpoint(data, ATTESTATION_DATA.head);
const targetOf = ({ data }: { data: Buffer }): BlockRef =>
  readCheckpoint(data, ATTESTATION_DATA.target);

function countProposals(
  { commit, seen, currentSlot }: ReportSources,
  storedSlots: ReadonlySet<number>,
  fromSlot: number,
  toSlot: number,
): Pick<ValidatorActivity, "proposed" | "missed" | "orphaned">[] {
  const counts = seen.latest.map(() => ({ proposed: 0, missed: 0, orphaned: 0 }));
  const canonical = new Set(commit.ancestry(fromSlot, toSlot).map(({ slot }) => slot));
  for (let slot = fromSlot; slot <= toSlot; slot++) {
    const count = present(counts[slot % counts.length], "a proposer");
    if (canonical.has(slot)) count.proposed++;
    else if (slot < currentSlot || storedSlots.has(slot)) count.missed++;
    if (!canonical.has(slot) && storedSlots.has(slot)) count.orphaned++;
  }
  return counts;
}

/** Each validator's `recentVotes`. */
function drawRecentVotes({ commit, seen }: ReportSources, toSlot: number): string[] {
  const first = Math.min(
    toSlot,
    Math.max(commit.status.anchor.slot + 1, toSlot - RECENT_SLOTS + 1),
  );
  const width = toSlot - first + 1;
  const cells = Buffer.alloc(seen.latest.length * width, ".");
  const [on, off] = Buffer.from("+x");
  for (let slot = first; slot <= toSlot; slot++) {
    for (const vote of seen.votesAt(slot)) {
      const mark = present(isOnChain(commit, headOf(vote)) ? on : off, "a mark");
      forEachSetBit(vote.voters, (validator) => {
        const at = validator * width + slot - first;
        if (cells[at] !== off) cells[at] = mark;
      });
    }
  }
  const text = cells.toString("latin1");
  return seen.latest.map((_, index) => text.slice(index * width, (index + 1) * width));
}

function describeVote(
  commit: CommitSnapshot,
  vote: SeenVote | undefined,
  toSlot: number,
): Pick<ValidatorActivity, "status" | "lastVoteSlot" | "head" | "target" | "onChain"> {
  if (!vote)
    return { status: "silent", lastVoteSlot: null, head: null, target: null, onChain: null };
  const { head, target } = AttestationData.deserialize(vote.data);
  const onChain = isOnChain(commit, headOf(vote));
  const active = onChain ? "voting" : "other-branch";
  return {
    status: vote.slot > toSlot - SILENT_SLOTS ? active : "silent",
    lastVoteSlot: vote.slot,
    head: plainCheckpoint(head),
    target: plainCheckpoint(target),
    onChain,
  };
}

function leadingTarget({ commit, headState, seen }: ReportSources): TargetProgress | null {
  const tallies = new Map(headState.tallies.map(({ root, voters }) => [root, voters]));
  const targets = new Map<string, BlockRef & { votes: number; votesInBlocks: number }>();
  for (const [root, voters] of tallies) {
    const [block, votes] = [commit.node(root), countSetBits(voters)];
    if (block) targets.set(root, { ...refOf(block), votes, votesInBlocks: votes });
  }
  for (const vote of attestationsOf(seen.latest.entries(), seen.latest.length)) {
    const block = targetOf(vote);
    // The transition skips a vote for another branch, even if its target is on this one.
    if (!isOnChain(commit, block) || !isOnChain(commit, headOf(vote))) continue;
    const counted = tallies.get(block.root);
    const target = targets.get(block.root) ?? { ...block, votes: 0, votesInBlocks: 0 };
    target.votes += setBitIndexes(vote.voters).filter(
      (it) => !counted || !hasBit(counted, it),
    ).length;
    targets.set(block.root, target);
  }
  const open = [...targets.values()].filter(({ slot }) => slot > headState.justified.slot);
  return open.sort((a, b) => b.votes - a.votes || b.slot - a.slot)[0] ?? null;
}

export function reportValidators(
  sources: ReportSources,
  options: ValidatorOptions,
): ValidatorReport {
  const { commit, seen, currentSlot } = sources;
  const { head, justified, finalized, anchor } = commit.status;
  const count = seen.latest.length;
  const { nodes = {}, windowSlots = Math.max(MIN_WINDOW_SLOTS, 2 * count) } = options;
  requireInteger("the window", windowSlots, 1, HISTORICAL_ROOTS_LIMIT);
  const names = nodeNamesByIndex(nodes, count);

  const storedSlots = new Set<number>();
  // Judged by the clock, every validator of a stopped or lagging node would be silent.
  let toSlot = Math.max(head.slot, seen.newestSlot);
  for (const { slot } of commit.nodes()) {
    toSlot = Math.max(toSlot, slot);
    if (slot > head.slot - windowSlots) storedSlots.add(slot);
  }
  const fromSlot = Math.max(1, toSlot - windowSlots + 1);
  const proposals = countProposals(sources, storedSlots, fromSlot, toSlot);
  const recentVotes = drawRecentVotes(sources, toSlot);

  const latest = new Map(
    [...new Set(seen.latest)].map((vote) => [vote, describeVote(commit, vote, toSlot)]),
  );
  const validators = seen.latest.map((vote, index): ValidatorActivity => {
    const { status, lastVoteSlot, head, target, onChain } = present(latest.get(vote), "a vote");
    const { proposed, missed, orphaned } = present(proposals[index], "a validator");
    const [node = null, marks = ""] = [names[index], recentVotes[index]];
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
  const facts = {
    stalled: currentSlot - finalized.slot > STALL_SLOTS,
    currentSlot,
    fromSlot,
    toSlot,
    head,
    justified,
    finalized,
    votesNeeded: supermajority(count),
    target: leadingTarget(sources),
    validators,
  };
  return { diagnosis: diagnoseFinality(facts, anchor.slot), ...facts };
}
