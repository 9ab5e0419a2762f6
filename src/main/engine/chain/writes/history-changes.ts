// The writer's changes up to the checkpoint. Each keeps the rows and `StoredHistory` in step.

import { ZERO_ROOT } from "../../../../shared/bytes.js";
import type { PostState } from "../../../../shared/transition/post-state.js";
import { type BlockNode, BlockTree } from "../../fork-choice/block-tree.js";
import type { Anchor } from "../../genesis/anchor.js";
import { tables } from "../../store/schema.js";
import type { TreeAtCommit } from "../history/history-runs.js";
import type { StoredHistory } from "../history/stored-history.js";
import type { SnapshotPolicy } from "../state-snapshots.js";
import { putAnchor, putGenesisIfReached } from "./anchor-rows.js";
import {
  type BlockOutcome,
  type CheckedBlock,
  type CheckedState,
  putBackfilled,
  putState,
} from "./block-rows.js";
import type { OpenGroup } from "./open-group.js";

/** A block of the checkpoint's history. Returns what became of it. */
export function addBackfilled(
  group: OpenGroup,
  history: StoredHistory,
  { kind, block }: CheckedBlock,
  genesis: Anchor,
): BlockOutcome {
  const need = history.needOf(block);
  if (need === "held") return "known";
  // A longer retention may have been set since an unchecked proof was staged.
  const withProof = need === "wanted" && kind !== "too-old";
  if (!withProof && need !== "wanted-without-proof") return "expired";
  group.putTombstone();
  putBackfilled(group.batch, block, withProof);
  history.addBlock(block.slot);
  if (withProof) history.addProof(block.slot);
  putGenesisIfReached(group.batch, genesis, history);
  group.changesHistory = true;
  return "backfilled";
}

/** Starts a tree at genesis, below all others. */
export function addGenesisState(group: OpenGroup, history: StoredHistory, genesis: Anchor): void {
  const first = history.olderTrees[0]?.tree.anchor ?? history.checkpoint;
  group.batch.put(tables.parents, first, ZERO_ROOT);
  putAnchor(group.batch, genesis, ZERO_ROOT);
  const tree = new BlockTree(genesis);
  history.addBlock(0);
  history.setOlderTree(tree, tree.anchor);
  group.changesHistory = true;
}

/** The states of consecutive canonical blocks, the first of which follows the tip of `older`. */
export function addStates(
  group: OpenGroup,
  history: StoredHistory,
  older: TreeAtCommit,
  states: readonly CheckedState[],
  snapshots: SnapshotPolicy,
): void {
  const { tree } = older;
  let { tip } = older;
  for (const rows of states) {
    const snapshot = snapshots.rowFor(rows, { head: tip, finalized: tip });
    putState(group.batch, rows, snapshot);
    group.stateBytes += rows.diff.length + (snapshot?.length ?? 0);
    tip = tree.add(rows.block, tip);
  }
  history.setOlderTree(tree, tip);
  group.changesHistory = true;
}

/** A checkpoint that descends from the finalized block. */
export interface CheckpointMove {
  readonly anchor: Anchor;
  readonly state: PostState;
  /** The highest stored block that it descends from. */
  readonly tip: BlockNode;
}

/** Starts a tree at the checkpoint, and returns it. The canonical rows must end at `tip`. */
export function addCheckpoint(
  group: OpenGroup,
  history: StoredHistory,
  { anchor, state, tip }: CheckpointMove,
  genesis: Anchor,
): BlockTree {
  const tree = new BlockTree(anchor);
  tree.anchor.checkpoints = { justified: state.justified, finalized: state.finalized };
  putAnchor(group.batch, anchor, ZERO_ROOT);
  history.moveTo(tree, state.history, tip);
  if (anchor.body) history.addBlock(anchor.slot);
  if (anchor.signed) history.addProof(anchor.slot);
  putGenesisIfReached(group.batch, genesis, history);
  group.changesHistory = group.needsSync = true;
  return tree;
}
