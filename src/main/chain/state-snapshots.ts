import { type BlockRef, fromHex, ROOT_BYTES, readRoot } from "../../shared/bytes.js";
import type { ChainConstants } from "../../shared/merkle/roots.js";
import { encodeState } from "../../shared/transition/post-state.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import { tables } from "../store/schema.js";
import { corruption, type TableReader } from "../store/table-reader.js";
import type { BlockWithState } from "./writes/checked-block.js";

const SNAPSHOT_SLOTS = 1024;

/** A block gets a snapshot if the edge from its parent crosses a 1,024-slot boundary. */
export function isSnapshotDue(parentSlot: number, slot: number): boolean {
  return Math.floor(parentSlot / SNAPSHOT_SLOTS) < Math.floor(slot / SNAPSHOT_SLOTS);
}

/** Whether the block has a row in `state_snapshots`. */
export function hasSnapshot({ parent, slot }: BlockNode): boolean {
  return !parent || isSnapshotDue(parent.slot, slot);
}

/**
 * The block's row, if it is due a snapshot. On a branch that left the chain below finality, any
 * proposer could turn a tiny block into megabytes, so there the parent's root stands in for the
 * state. That tells a snapshot that was left out from one that was lost.
 */
export function snapshotRow(
  constants: ChainConstants,
  { block, state: { history }, diff, snapshotBytes }: BlockWithState,
  finalized: BlockRef,
): Buffer | undefined {
  if (snapshotBytes === 0) return undefined;
  if (history.rootAt(finalized.slot) !== finalized.root) return fromHex(block.parentRoot);
  return encodeState(constants, block.header, diff, ...history.pages());
}

/** The state of the last of `node` and its ancestors that has one stored whole. */
export async function nearestSnapshot(
  reader: TableReader,
  node: BlockNode,
): Promise<{ base: BlockNode; snapshot: Buffer }> {
  let base = node;
  while (base.parent && !hasSnapshot(base)) base = base.parent;
  const row = await reader.require(tables.snapshots, base.root);
  if (row.length !== ROOT_BYTES) return { base, snapshot: row };
  if (readRoot(row, 0) === base.parent?.root) return nearestSnapshot(reader, base.parent);
  throw corruption(tables.snapshots, base.root, "it is neither a state nor the parent's root");
}
