import { setImmediate } from "node:timers/promises";
import { readUint64 } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import { pagesOf } from "../../shared/lists.js";
import { bitCount, hasBit } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, readAttestations } from "../../shared/ssz/block-bytes.js";
import { readCheckpoints, splitDiff } from "../../shared/ssz/state-bytes.js";
import { readBlockRows } from "../engine/chain/reads/block-rows.js";
import type { CommitSnapshot } from "../engine/chain/reads/commit-snapshot.js";
import type { BlockNode } from "../engine/fork-choice/block-tree.js";
import { tables } from "../engine/store/schema.js";
import { RECENT_SLOTS, type SeenVotes } from "./seen-votes.js";

/** A few milliseconds of work with a full registry. */
const BLOCKS_PER_READ = 64;

/** The slot of the block that finalized what is finalized now. */
async function lastFinalizingSlot(
  { reader, status }: CommitSnapshot,
  head: BlockNode,
): Promise<number> {
  if (status.finalized.root === status.checkpoint.root) return status.checkpoint.slot;
  let low = 1;
  let high = head.depth;
  while (low < high) {
    const middle = (low + high) >> 1;
    const diff = await reader.require(tables.diffs, head.atDepth(middle).root);
    if (readCheckpoints(splitDiff(diff)).finalized.slot >= status.finalized.slot) high = middle;
    else low = middle + 1;
  }
  return head.atDepth(low).slot;
}

/** Adds the votes that one of `validators` is in, or all. One from after its block's slot counts nowhere. */
async function addVotes(
  commit: CommitSnapshot,
  blocks: readonly BlockNode[],
  seen: SeenVotes,
  validators?: readonly number[],
): Promise<void> {
  await setImmediate();
  for (const { slot, body } of await readBlockRows(commit.reader, blocks)) {
    for (const { data, voters } of readAttestations(body)) {
      if (readUint64(data, ATTESTATION_DATA.slot) > slot) continue;
      const count = bitCount(voters);
      const isWanted = validators?.some((it) => it < count && hasBit(voters, it)) ?? true;
      if (isWanted) seen.add({ data, voters });
    }
  }
}

/**
 * Adds the votes in `blocks` that fork choice no longer holds: all those of the last slots, and the
 * latest of each validator in `uncounted`. Imports pay nothing for this, since it is done on request.
 */
export async function addVotesInBlocks(
  commit: CommitSnapshot,
  blocks: readonly BlockNode[],
  uncounted: readonly number[],
  seen: SeenVotes,
): Promise<void> {
  const recentFrom = commit.status.head.slot - RECENT_SLOTS;
  // With the newest first, few votes replace another.
  const recent = blocks.filter(({ slot }) => slot >= recentFrom).reverse();
  for (const page of pagesOf(recent, BLOCKS_PER_READ)) await addVotes(commit, page, seen);
  if (uncounted.length === 0 || recent.length === blocks.length) return;

  // Fork choice drops votes only when finality advances, so a stall's canonical blocks need not be read.
  const head = present(commit.node(commit.status.head.root), "the head");
  const lastSlot = Math.min(recentFrom - 1, await lastFinalizingSlot(commit, head));
  const older = blocks
    .filter(
      (block) => block.slot <= lastSlot || (block.slot < recentFrom && !head.descendsFrom(block)),
    )
    .sort((a, b) => b.slot - a.slot);
  let wanted = uncounted;
  for (const page of pagesOf(older, BLOCKS_PER_READ)) {
    const highest = page[0]?.slot ?? 0;
    wanted = wanted.filter((validator) => (seen.latest[validator]?.slot ?? -1) < highest);
    if (wanted.length === 0) return;
    await addVotes(commit, page, seen, wanted);
  }
}
