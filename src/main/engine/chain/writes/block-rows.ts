import type { DecodedBlock } from "../../../../shared/tasks/slab-block-layout.js";
import type { PostState } from "../../../../shared/transition/post-state.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import { tables } from "../../store/schema.js";
import type { WriteBatch } from "../../store/tables.js";

/** A block on top of a stored or staged one, with the rows of its post-state. */
export interface BlockWithState {
  readonly kind: "extension";
  readonly block: DecodedBlock;
  readonly state: PostState;
  readonly diff: Buffer;
  /** Roughly the most that its snapshot takes, or 0 if none is due. */
  readonly snapshotBytes: number;
}

/** `backfill` is in the anchor's history; `known` and `expired` are not to be written. */
export interface BlockWithoutState {
  readonly kind: "backfill" | "known" | "expired";
  readonly block: DecodedBlock;
}

declare const checked: unique symbol;

/** Only the check stage creates this type, so an unchecked block cannot reach the writer. */
export type CheckedBlock = (BlockWithState | BlockWithoutState) & { readonly [checked]: true };

/** What became of a valid block. `expired` lies below the anchor, and is too old to keep or has an empty proof. */
export type BlockOutcome = "imported" | "backfilled" | "known" | "expired";

function putBlock(batch: WriteBatch, block: DecodedBlock, withProof: boolean): void {
  batch.put(tables.headers, block.root, block.header);
  batch.put(tables.bodies, block.root, block.body);
  if (withProof) batch.put(tables.proofs, block, block.aggregate, block.aggregateCrc);
}

export function putExtension(
  batch: WriteBatch,
  { block, diff }: BlockWithState,
  snapshot: Buffer | undefined,
  withProof: boolean,
): void {
  putBlock(batch, block, withProof);
  batch.put(tables.diffs, block.root, diff);
  if (snapshot) batch.put(tables.snapshots, block.root, snapshot);
  batch.put(tables.stateRoots, block.stateRoot, block.root);
  batch.put(tables.parents, block, block.parentRoot);
}

export function putBackfilled(batch: WriteBatch, block: DecodedBlock): void {
  putBlock(batch, block, true);
  batch.put(tables.canonical, block.slot, block.root);
}

/** Deletes the slots that leave the canonical chain, then puts those that join it. */
export function putCanonicalChanges(
  batch: WriteBatch,
  oldHead: BlockNode,
  newHead: BlockNode,
): void {
  const fork = oldHead.commonAncestor(newHead);
  for (const { slot } of oldHead.ancestorsAbove(fork.slot)) batch.delete(tables.canonical, slot);
  for (const { slot, root } of newHead.ancestorsAbove(fork.slot).reverse())
    batch.put(tables.canonical, slot, root);
}

export function putVoteChanges(batch: WriteBatch, { known, pending }: ForkChoice): void {
  for (const [votes, table] of [
    [known, tables.knownVotes],
    [pending, tables.pendingVotes],
  ] as const) {
    for (const [validator, data] of votes.takeChanges()) {
      if (data) batch.put(table, validator, data);
      else batch.delete(table, validator);
    }
  }
}
