import { ROOT_BYTES } from "../../../../shared/bytes.js";
import { HEADER } from "../../../../shared/ssz/block-bytes.js";
import type { DecodedBlock } from "../../../../shared/tasks/slab-block-layout.js";
import type { BlockContent } from "../../../../shared/transition/apply-block.js";
import type { PostState } from "../../../../shared/transition/post-state.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import { blockKey, rootInBlockKey } from "../../store/key-codecs.js";
import { type Table, tables } from "../../store/schema.js";
import type { WriteBatch } from "../../store/tables.js";

/** A block with the rows of its post-state. */
export interface StateRows<Block extends BlockContent = BlockContent> {
  readonly block: Block;
  readonly state: PostState;
  readonly diff: Buffer;
  /** Roughly the most that its snapshot takes, or 0 if none is due. */
  readonly snapshotBytes: number;
}

/** A new block on top of a stored or staged one. */
export interface BlockWithState extends StateRows<DecodedBlock> {
  readonly kind: "extension";
}

/** `backfill` is in the checkpoint's history, and so is `too-old`, whose proof goes unchecked; `known` and `expired` are not to be written. */
export interface BlockWithoutState {
  readonly kind: "backfill" | "too-old" | "known" | "expired";
  readonly block: DecodedBlock;
}

declare const checked: unique symbol;

/** Only the check stage creates this type, so an unchecked block cannot reach the writer. */
export type CheckedBlock = (BlockWithState | BlockWithoutState) & { readonly [checked]: true };

/** A stored block whose computed state has the root that the block claims. */
export type CheckedState = StateRows & { readonly [checked]: true };

/** What became of a valid block. `expired` is passed over: it lies before the checkpoint, and is too old to keep, has an empty proof, or is a side block. */
export type BlockOutcome = "imported" | "backfilled" | "known" | "expired";

// Seven rows hold a block's root, so it is encoded once, and its header gives the other two roots.

function putBlock(batch: WriteBatch, block: DecodedBlock, root: Buffer): void {
  batch.putEncoded(tables.headers, root, block.header);
  batch.putEncoded(tables.bodies, root, block.body);
}

function putProof(batch: WriteBatch, block: DecodedBlock, key: Buffer): void {
  batch.putEncoded(tables.proofs, key, block.aggregate, block.aggregateCrc);
}

const rootIn = (header: Buffer, at: number): Buffer => header.subarray(at, at + ROOT_BYTES);

function putStateRows(
  batch: WriteBatch,
  { block, diff }: StateRows,
  snapshot: Buffer | undefined,
  key: Buffer,
  root: Buffer,
): void {
  batch.putEncoded(tables.diffs, root, diff);
  if (snapshot) batch.putEncoded(tables.snapshots, root, snapshot);
  batch.putEncoded(tables.stateRoots, rootIn(block.header, HEADER.stateRoot), root);
  batch.putEncoded(tables.parents, key, rootIn(block.header, HEADER.parentRoot));
}

export function putExtension(
  batch: WriteBatch,
  extension: BlockWithState,
  snapshot: Buffer | undefined,
  withProof: boolean,
): void {
  const { block } = extension;
  const key = blockKey.encode(block);
  const root = rootInBlockKey(key);
  putBlock(batch, block, root);
  if (withProof) putProof(batch, block, key);
  putStateRows(batch, extension, snapshot, key, root);
}

export function putBackfilled(batch: WriteBatch, block: DecodedBlock, withProof: boolean): void {
  const key = blockKey.encode(block);
  putBlock(batch, block, rootInBlockKey(key));
  if (withProof) putProof(batch, block, key);
  batch.put(tables.canonical, block.slot, block.root);
}

/** The state of a backfilled block. */
export function putState(batch: WriteBatch, rows: StateRows, snapshot: Buffer | undefined): void {
  const key = blockKey.encode(rows.block);
  putStateRows(batch, rows, snapshot, key, rootInBlockKey(key));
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
  const changeIn =
    (table: Table<number, Buffer>) => (validator: number, data: Buffer | undefined) =>
      data ? batch.put(table, validator, data) : batch.delete(table, validator);
  known.takeChanges(changeIn(tables.knownVotes));
  pending.takeChanges(changeIn(tables.pendingVotes));
}
