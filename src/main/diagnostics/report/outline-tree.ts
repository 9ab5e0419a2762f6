import type { BlockRef } from "../../../shared/bytes.js";
import { readRoot, refOf } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import { groupBy } from "../../../shared/lists.js";
import { countSetBits } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA } from "../../../shared/ssz/block-bytes.js";
import type { BlockNode } from "../../engine/fork-choice/block-tree.js";
import type { HeadVotes } from "../../engine/fork-choice/lmd-ghost.js";
import type { ChainAtSlot } from "../chain-at-slot.js";
import { storedBlock } from "../chain-at-slot.js";
import type { SeenVotes } from "../votes/seen-votes.js";
import { RECENT_SLOTS, slotOfVote } from "../votes/seen-votes.js";

/** A block of a `TreeOutline`. */
export interface OutlineBlock extends BlockRef {
  /** Its nearest ancestor in the outline, or `null` for the oldest block. */
  readonly ancestor: BlockRef | null;
  /** How many blocks between it and that ancestor are left out. */
  readonly omittedAncestors: number;
  /** The votes for it or a descendant: those of fork choice or, in the past, each validator's latest. */
  readonly weight: number;
  /** Whether it is the head or one of its ancestors. */
  readonly canonical: boolean;
}

/** The blocks that matter in a tree of any size. */
export interface TreeOutline {
  /** Every canonical block from this slot up is in it. */
  readonly fromSlot: number;
  /** Those, the checkpoints, recent side blocks, each branch with votes, and where the branches part. Newest first. */
  readonly blocks: readonly OutlineBlock[];
  /** How many side blocks are left out, of those after the oldest block. */
  readonly omittedSideBlocks: number;
  /** As in `status()`. */
  readonly head: BlockRef;
  /** As in `status()`. */
  readonly justified: BlockRef;
  /** As in `status()`. */
  readonly finalized: BlockRef;
  /** As in `status()`. It is `null` in the past. */
  readonly safeTarget: BlockRef | null;
}

const RECENT_SIDE_BLOCKS = 96;
const MAX_VOTED_BRANCHES = 256;

const newestFirst = (a: BlockNode, b: BlockNode): number =>
  b.slot - a.slot || (a.root < b.root ? -1 : 1);

/** The stored heads of the validators' latest votes. */
function latestHeads(chain: ChainAtSlot, seen: SeenVotes): (HeadVotes & { slot: number })[] {
  return seen.latestVotes().flatMap((vote) => {
    const head = storedBlock(chain, readRoot(vote.data, ATTESTATION_DATA.head));
    const isInTree = head && chain.blocks[0] && head.descendsFrom(chain.blocks[0]);
    return isInTree ? { head, weight: countSetBits(vote.voters), slot: slotOfVote(vote) } : [];
  });
}

/** The newest voted block of each side branch. */
function votedTips(head: BlockNode, voted: readonly BlockNode[]): BlockNode[] {
  const tips: BlockNode[] = [];
  for (const block of voted.filter((it) => !head.descendsFrom(it)).sort(newestFirst)) {
    if (tips.length === MAX_VOTED_BRANCHES) break;
    if (!tips.some((tip) => tip.descendsFrom(block))) tips.push(block);
  }
  return tips;
}

/** Where these side blocks part from the chain and from each other. Without those, two branches would seem one. */
function forksOf(head: BlockNode, side: readonly BlockNode[]): BlockNode[] {
  const branches = groupBy(side, (block) => block.atDepth(block.commonAncestor(head).depth + 1));
  return [...branches].flatMap(([first, blocks]) => [
    present(first.parent, "a branch's parent"),
    ...blocks.flatMap((block, at) => blocks.slice(0, at).map((it) => it.commonAncestor(block))),
  ]);
}

export function outlineTree(chain: ChainAtSlot, seen: SeenVotes): TreeOutline {
  const { commit, head, justified, finalized, isPast } = chain;
  const safeTarget = isPast ? null : commit.status.safeTarget;
  const fromSlot = Math.max(chain.blocks[0]?.slot ?? 0, head.slot - RECENT_SLOTS + 1);
  const latest = latestHeads(chain, seen);
  const support = isPast ? latest : commit.support;
  // A vote that finality has long passed holds up no branch.
  const live = latest.filter(({ slot }) => slot >= Math.min(finalized.slot, fromSlot));
  const voted = [...new Set([...live, ...(isPast ? [] : support)].map((votes) => votes.head))];
  const recentSide = chain.blocks
    .filter((block) => block.slot >= fromSlot && !head.descendsFrom(block))
    .sort(newestFirst)
    .slice(0, RECENT_SIDE_BLOCKS);
  const chosen = [
    ...head.ancestorsAbove(fromSlot - 1),
    ...[justified, finalized, safeTarget].flatMap(
      (it) => (it && storedBlock(chain, it.root)) ?? [],
    ),
    ...votedTips(head, voted),
    ...recentSide,
  ];
  const side = [...new Set(chosen)].filter((block) => !head.descendsFrom(block));
  const shown = [...new Set([...chosen, ...forksOf(head, side)])].sort(newestFirst);

  const nearestShown = (block: BlockNode | undefined): BlockNode | undefined =>
    block && shown.find((it) => it.slot <= block.slot && block.descendsFrom(it));
  const weights = new Map<BlockNode | undefined, number>();
  const addWeight = (block: BlockNode | undefined, weight: number): void =>
    void weights.set(block, (weights.get(block) ?? 0) + weight);
  for (const votes of support) addWeight(nearestShown(votes.head), votes.weight);
  // Children come before their ancestors, so each weight is whole when it is read.
  const blocks = shown.map((block): OutlineBlock => {
    const ancestor = nearestShown(block.parent);
    const weight = weights.get(block) ?? 0;
    addWeight(ancestor, weight);
    return {
      ...refOf(block),
      ancestor: ancestor ? refOf(ancestor) : null,
      omittedAncestors: ancestor ? block.depth - ancestor.depth - 1 : 0,
      weight: block.slot > finalized.slot ? weight : 0,
      canonical: head.descendsFrom(block),
    };
  });
  const oldest = present(shown.at(-1), "the oldest block");
  const laterCount = chain.blocks.reduce((sum, { slot }) => sum + Number(slot > oldest.slot), 0);
  const sideCount = laterCount - (head.depth - oldest.depth);
  const omittedSideBlocks = sideCount - blocks.filter(({ canonical }) => !canonical).length;
  return {
    fromSlot,
    blocks,
    omittedSideBlocks,
    head: refOf(head),
    justified,
    finalized,
    safeTarget,
  };
}
