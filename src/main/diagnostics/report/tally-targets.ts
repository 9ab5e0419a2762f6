import { type BlockRef, refOf } from "../../../shared/bytes.js";
import { countSetBits, hasBit, padBitlist, setBitIndexes } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readCheckpoint } from "../../../shared/ssz/block-bytes.js";
import { type SkipRule, skipRuleOf } from "../../../shared/transition/attestations.js";
import type { ChainAtSlot } from "../chain-at-slot.js";
import type { SeenVotes } from "../votes/seen-votes.js";
import type { TargetProgress } from "./validator-report.js";

export interface TargetTally {
  readonly target: TargetProgress | null;
  /** By validator, the rule by which the next block would skip its latest vote. */
  readonly skipped: readonly (SkipRule | undefined)[];
}

/** Counts each validator's latest vote as a block on the head would. */
export function tallyTargets({ commit, state: head }: ChainAtSlot, seen: SeenVotes): TargetTally {
  const { latest } = seen;
  const inBlocks = new Map(head.tallies.map(({ root, voters }) => [root, voters]));
  const targets = new Map<string, BlockRef & { votes: number; votesInBlocks: number }>();
  for (const [root, voters] of inBlocks) {
    const block = commit.nodeWithState(root);
    const votes = countSetBits(voters);
    if (block) targets.set(root, { ...refOf(block), votes, votesInBlocks: votes });
  }

  const history = head.history.extend(head.block.root, 0);
  const justifiedSlots = padBitlist(head.justifiedSlots, head.slot - head.finalized.slot);
  const skipped: (SkipRule | undefined)[] = latest.map(() => undefined);
  for (const { data, voters } of seen.latestVotes()) {
    const source = readCheckpoint(data, ATTESTATION_DATA.source);
    const block = readCheckpoint(data, ATTESTATION_DATA.target);
    // The state cannot judge a slot after its own.
    if (Math.max(source.slot, block.slot) > head.slot) continue;
    const rule = skipRuleOf({ ...head, justifiedSlots }, history, data, source, block);
    const indexes = setBitIndexes(voters);
    for (const index of indexes) skipped[index] = rule;
    if (rule) continue;
    const counted = inBlocks.get(block.root);
    const target = targets.get(block.root) ?? { ...block, votes: 0, votesInBlocks: 0 };
    target.votes += indexes.filter((it) => !counted || !hasBit(counted, it)).length;
    targets.set(block.root, target);
  }
  const open = [...targets.values()].filter(({ slot }) => slot > head.justified.slot);
  return { target: open.sort((a, b) => b.votes - a.votes || b.slot - a.slot)[0] ?? null, skipped };
}
