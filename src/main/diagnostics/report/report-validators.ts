import type { SlotRange } from "../../../shared/bytes.js";
import { refOf } from "../../../shared/bytes.js";
import { HISTORICAL_ROOTS_LIMIT } from "../../../shared/constants.js";
import { nodeNamesByIndex } from "../../../shared/display/names.js";
import { present, requireInteger } from "../../../shared/errors.js";
import { plainCheckpointOf, readExactSlot } from "../../../shared/ssz/attestation-data.js";
import { forEachSetBit } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../../shared/ssz/block-bytes.js";
import { proposerOf } from "../../../shared/transition/apply-block.js";
import { supermajority } from "../../../shared/transition/attestations.js";
import type { VoteData } from "../../engine/fork-choice/latest-votes.js";
import type { ChainAtSlot } from "../chain-at-slot.js";
import { leadsToHead, storedBlock } from "../chain-at-slot.js";
import type { SeenVotes } from "../votes/seen-votes.js";
import { RECENT_SLOTS } from "../votes/seen-votes.js";
import type { Coverage } from "./coverage.js";
import {
  blocksLackVotes,
  coverageOf,
  isRecentAt,
  isStalled,
  lacksBlocksAndGossip,
  notListened,
} from "./coverage.js";
import { diagnose } from "./diagnose.js";
import type { NodeSources } from "./node-causes.js";
import { tallyTargets } from "./tally-targets.js";
import type { ValidatorActivity, ValidatorOptions, ValidatorReport } from "./validator-report.js";

const MIN_WINDOW_SLOTS = 64;

/** What a report is made from, all as of one slot. */
export interface ReportSources extends NodeSources {
  readonly chain: ChainAtSlot;
  readonly seen: SeenVotes;
}

type Proposals = Pick<ValidatorActivity, "proposed" | "missed" | "orphaned">;
type LatestVote = Pick<
  ValidatorActivity,
  "status" | "lastVoteSlot" | "head" | "target" | "onChain"
>;

const MARKS = { voting: "+", "other-branch": "x", ahead: "?" };

/** What a vote says of its voter. */
function statusOf(chain: ChainAtSlot, { data }: { data: Buffer }): keyof typeof MARKS {
  const head = readCheckpoint(data, ATTESTATION_DATA.head);
  if (leadsToHead(chain, head)) return "voting";
  return head.slot > chain.head.slot && !storedBlock(chain, head.root) ? "ahead" : "other-branch";
}

function countProposals(
  { chain, seen }: ReportSources,
  { fromSlot, toSlot }: SlotRange,
  firstOpenSlot: number,
): Proposals[] {
  const counts = seen.latest.map(() => ({ proposed: 0, missed: 0, orphaned: 0 }));
  // From `fromSlot` on, 1 if some branch has a block in the slot. A set would be slow in a window of days.
  const stored = new Uint8Array(Math.max(0, toSlot - fromSlot + 1));
  for (const { slot } of chain.blocks) if (slot >= fromSlot) stored[slot - fromSlot] = 1;
  for (let slot = fromSlot; slot <= toSlot; slot++) {
    const count = present(counts[proposerOf(slot, counts.length)], "a proposer");
    if (chain.commit.hasCanonicalBlock(slot)) count.proposed++;
    else {
      if (slot < firstOpenSlot || stored[slot - fromSlot]) count.missed++;
      if (stored[slot - fromSlot]) count.orphaned++;
    }
  }
  return counts;
}

/** Each validator's `recentVotes`. */
function drawRecentVotes(
  { chain, seen }: ReportSources,
  { fromSlot, toSlot }: SlotRange,
): string[] {
  const width = toSlot - fromSlot + 1;
  const cells = Buffer.alloc(seen.latest.length * width, ".");
  const otherBranch = MARKS["other-branch"].charCodeAt(0);
  for (const vote of seen.votesBetween(fromSlot - 1, toSlot)) {
    const mark = MARKS[statusOf(chain, vote)].charCodeAt(0);
    const column = vote.vote.slot - fromSlot;
    forEachSetBit(vote.voters, (validator) => {
      const at = validator * width + column;
      if (cells[at] !== otherBranch) cells[at] = mark;
    });
  }
  const text = cells.toString("latin1");
  return seen.latest.map((_, index) => text.slice(index * width, (index + 1) * width));
}

function describeVote(
  chain: ChainAtSlot,
  coverage: Coverage,
  vote: VoteData | undefined,
): LatestVote {
  const { judgedSlot, toSlot } = coverage;
  const absent = judgedSlot === undefined ? "unknown" : "silent";
  if (!vote) return { status: absent, lastVoteSlot: null, head: null, target: null, onChain: null };
  const active = statusOf(chain, vote);
  const isOutdated =
    blocksLackVotes(chain, coverage, vote.slot) ||
    (lacksBlocksAndGossip(coverage) && !isRecentAt(vote.slot, toSlot));
  const recent = isOutdated ? "unknown" : active;
  return {
    status: isRecentAt(vote.slot, judgedSlot ?? toSlot) ? recent : absent,
    lastVoteSlot: vote.slot,
    head: plainCheckpointOf(vote.data, "head", readExactSlot),
    target: plainCheckpointOf(vote.data, "target", readExactSlot),
    onChain: active === "voting",
  };
}

export async function reportValidators(
  sources: ReportSources,
  options: ValidatorOptions,
): Promise<ValidatorReport> {
  const { chain, seen, listening } = sources;
  const { slot: currentSlot, justified, finalized } = chain;
  const count = seen.latest.length;
  const { nodes = {}, windowSlots = Math.max(MIN_WINDOW_SLOTS, 2 * count) } = options;
  requireInteger("the window", windowSlots, 1, HISTORICAL_ROOTS_LIMIT);
  const names = nodeNamesByIndex(nodes, count);

  const coverage = coverageOf(chain, seen, listening);
  const { toSlot, newestBlockSlot, period, hasListened } = coverage;
  const window = { fromSlot: Math.max(1, toSlot - windowSlots + 1), toSlot };
  const afterAnchor = (chain.blocks[0]?.slot ?? 0) + 1;
  const recentFrom = Math.min(toSlot, Math.max(afterAnchor, toSlot - RECENT_SLOTS + 1));
  const recent = { fromSlot: recentFrom, toSlot };
  const recentVotes = drawRecentVotes(sources, recent);

  const latest = new Map(
    [...new Set(seen.latest)].map((vote) => [vote, describeVote(chain, coverage, vote)]),
  );
  const mayLackBlocks =
    (period !== undefined && period.state !== "LISTENING") ||
    [...latest.values()].some(({ status }) => status === "ahead");
  const firstOpenSlot = mayLackBlocks ? newestBlockSlot : currentSlot + Number(chain.isPast);
  const proposals = countProposals(sources, window, firstOpenSlot);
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
  const tally = tallyTargets(chain, seen);
  const votesNeeded = supermajority(count);
  return {
    ...(await diagnose({ chain, seen, coverage, tally, votesNeeded, validators }, sources)),
    basis: hasListened ? "gossip" : "blocks",
    notListened: notListened(coverage.listened, recent),
    stalled: isStalled(finalized.slot, currentSlot),
    currentSlot,
    ...window,
    head: refOf(chain.head),
    justified,
    finalized,
    votesNeeded,
    target: tally.target,
    validators,
  };
}
