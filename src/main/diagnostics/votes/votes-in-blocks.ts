import { setImmediate } from "node:timers/promises";
import { rootsOf } from "../../../shared/bytes.js";
import { pagesOf } from "../../../shared/lists.js";
import { hasBit } from "../../../shared/ssz/bitlist.js";
import type { AttestationBytes } from "../../../shared/ssz/block-bytes.js";
import { readAttestations } from "../../../shared/ssz/block-bytes.js";
import { readCheckpoints, splitDiff } from "../../../shared/ssz/state-bytes.js";
import { readBlockRows } from "../../engine/chain/reads/block-rows.js";
import type { CommitSnapshot } from "../../engine/chain/reads/commit-snapshot.js";
import type { BlockNode } from "../../engine/fork-choice/block-tree.js";
import { tables } from "../../engine/store/schema.js";
import type { SeenVotes } from "./seen-votes.js";
import { slotOfVote, votersOfAny } from "./seen-votes.js";

/** A few milliseconds of work with a full registry. */
const BLOCKS_PER_READ = 64;

/** The votes of these blocks. One from after its block's slot counts nowhere, and is left out. */
export async function readVotes(
  commit: CommitSnapshot,
  blocks: readonly BlockNode[],
): Promise<AttestationBytes[]> {
  await setImmediate();
  return (await readBlockRows(commit.reader, blocks)).flatMap(({ slot, body }) =>
    readAttestations(body).filter((vote) => slotOfVote(vote) <= slot),
  );
}

export async function addAllVotes(
  commit: CommitSnapshot,
  blocks: readonly BlockNode[],
  seen: SeenVotes,
): Promise<void> {
  // With the newest first, few votes replace another.
  for (const page of pagesOf(blocks.toReversed(), BLOCKS_PER_READ))
    for (const vote of await readVotes(commit, page)) seen.add(vote);
}

/** Adds the latest vote of each of `validators`. It reads from the newest block down, and no further than it must. */
export async function addLatestVotes(
  commit: CommitSnapshot,
  blocks: readonly BlockNode[],
  validators: readonly number[],
  seen: SeenVotes,
): Promise<void> {
  const count = seen.latest.length;
  let wanted = validators;
  for (const page of pagesOf(
    blocks.toSorted((a, b) => b.slot - a.slot),
    BLOCKS_PER_READ,
  )) {
    const highest = page[0]?.slot ?? 0;
    wanted = wanted.filter((validator) => (seen.latest[validator]?.slot ?? -1) < highest);
    if (wanted.length === 0) return;
    const votes = await readVotes(commit, page);
    const voters = votersOfAny(votes, count);
    if (wanted.some((validator) => hasBit(voters, validator)))
      for (const vote of votes) seen.add(vote);
  }
}

/** The finalized slot in the state after each of these blocks, none of which may be an anchor. */
export async function readFinalizedSlots(
  { reader }: CommitSnapshot,
  blocks: readonly BlockNode[],
): Promise<number[]> {
  const diffs = await reader.requireMany(tables.diffs, rootsOf(blocks));
  return diffs.map((diff) => readCheckpoints(splitDiff(diff)).finalized.slot);
}

/** The slot of the block that finalized what is finalized now. */
export async function lastFinalizingSlot(commit: CommitSnapshot, head: BlockNode): Promise<number> {
  const { finalized, checkpoint } = commit.status;
  if (finalized.root === checkpoint.root) return checkpoint.slot;
  let low = 1;
  let high = head.depth;
  while (low < high) {
    const middle = (low + high) >> 1;
    const [finalizedSlot = 0] = await readFinalizedSlots(commit, [head.atDepth(middle)]);
    if (finalizedSlot >= finalized.slot) high = middle;
    else low = middle + 1;
  }
  return head.atDepth(low).slot;
}
