import type { SlotRange } from "../../../shared/bytes.js";
import { SILENT_SLOTS, STALL_SLOTS } from "../../../shared/constants.js";
import type { ChainAtSlot } from "../chain-at-slot.js";
import type { ListeningLog, Period } from "../record/listening-log.js";
import { joinOverlapping } from "../slot-ranges.js";
import type { SeenVotes } from "../votes/seen-votes.js";

/** How far a node's knowledge of votes reaches, and what it rests on. */
export interface Coverage {
  /** The newest slot with a block or a vote, or in which the node was running. */
  readonly toSlot: number;
  readonly newestBlockSlot: number;
  /** What the node is doing. An earlier problem counts only if no blocks have since come to tell more. */
  readonly period: Period | undefined;
  /** Whether it listened throughout the last slots up to `toSlot`. */
  readonly hasListened: boolean;
  /** As of which slot a validator without a recent vote is silent. `undefined` if that cannot be said. */
  readonly judgedSlot: number | undefined;
  readonly listened: readonly SlotRange[];
}

export const isRecentAt = (voteSlot: number, judgedSlot: number): boolean =>
  voteSlot > judgedSlot - SILENT_SLOTS;

/** A block may come a moment before the node notes that it listens in that slot. */
export const hasListenedUpTo = (listened: readonly SlotRange[], slot: number): boolean =>
  listened.some(({ fromSlot, toSlot }) => !isRecentAt(fromSlot - 1, slot) && toSlot >= slot - 1);

/** The slots from one to another that lie in none of `listened`. */
export function notListened(
  listened: readonly SlotRange[],
  { fromSlot, toSlot }: SlotRange,
): SlotRange[] {
  const starts = [fromSlot, ...listened.map((range) => Math.max(fromSlot, range.toSlot + 1))];
  return starts
    .map((start, at) => ({
      fromSlot: start,
      toSlot: Math.min(toSlot, (listened[at]?.fromSlot ?? Number.POSITIVE_INFINITY) - 1),
    }))
    .filter((range) => range.fromSlot <= range.toSlot);
}

function periodOf({ commit, slot, isPast }: ChainAtSlot, log: ListeningLog): Period | undefined {
  if (!isPast && log.current) return log.current.state === "SYNCED" ? undefined : log.current;
  const period = isPast ? log.periodAt(slot) : log.last;
  if (!period) return undefined;
  const hasListened = isPast && period.state === "LISTENING" && !isRecentAt(period.fromSlot, slot);
  const lacksBlocks = !isRecentAt(commit.status.head.slot, Math.min(slot, period.toSlot));
  return hasListened || (period.message && lacksBlocks) ? period : undefined;
}

export function coverageOf(chain: ChainAtSlot, seen: SeenVotes, log: ListeningLog): Coverage {
  const { commit, slot, isPast, blocks } = chain;
  const period = periodOf(chain, log);
  const listened = log.listenedUpTo(slot);
  const newestBlockSlot = blocks.reduce((newest, block) => Math.max(newest, block.slot), 0);
  // With a later block, or with peers that have none, it knows that the last slots were empty.
  const hasAllBlocks = isPast ? commit.status.head.slot > slot : log.current?.state === "SYNCED";
  const lastAliveSlot = hasAllBlocks ? slot : (period?.toSlot ?? listened.at(-1)?.toSlot ?? 0);
  // The node has not seen the end of the slot in which it last gave a sign of life.
  const lastWholeSlot = Math.min(slot, Math.max(lastAliveSlot, period?.toSlot ?? 0) - 1);
  const toSlot = Math.max(newestBlockSlot, seen.newestSlot, lastWholeSlot);
  const hasListened =
    (period?.state ?? "LISTENING") === "LISTENING" && hasListenedUpTo(listened, toSlot);

  // Blocks hold a vote only while it adds something, so voters are compared with each other, not with the clock.
  const newestVoteSlot = Math.min(seen.newestSlot, newestBlockSlot);
  const anchorSlot = blocks[0]?.slot ?? 0;
  const blocksTell = !period && !isRecentAt(anchorSlot, newestVoteSlot);
  const judgedSlot = hasListened ? toSlot : blocksTell ? newestVoteSlot : undefined;
  return {
    toSlot,
    newestBlockSlot,
    period,
    hasListened,
    judgedSlot,
    // A reader may have the votes of a slot before the note that the node listened in it.
    listened: hasListened
      ? joinOverlapping([...listened, { fromSlot: toSlot - 1, toSlot }])
      : listened,
  };
}

/** Whether the last slots had no block, and nothing else tells of votes. */
export const lacksBlocksAndGossip = (coverage: Coverage): boolean =>
  !coverage.hasListened &&
  !coverage.period &&
  !isRecentAt(coverage.newestBlockSlot, coverage.toSlot);

/** Whether the last blocks have all gone by without a vote newer than `voteSlot`, and nothing else tells of votes. */
export function blocksLackVotes(
  { head }: ChainAtSlot,
  { hasListened, period }: Coverage,
  voteSlot: number,
): boolean {
  if (hasListened || period || head.depth <= SILENT_SLOTS) return false;
  return head.atDepth(head.depth - SILENT_SLOTS).slot > voteSlot;
}

export const isStalled = (finalizedSlot: number, slot: number): boolean =>
  slot - finalizedSlot > STALL_SLOTS;
