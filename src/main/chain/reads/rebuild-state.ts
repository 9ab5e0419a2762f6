import { ROOT_BYTES, readRoot, sameBytes, writeRoot } from "../../../shared/bytes.js";
import { hasCode, messageOf } from "../../../shared/errors.js";
import { HEADER } from "../../../shared/ssz/block-bytes.js";
import { joinState, splitDiff, splitState } from "../../../shared/ssz/state-bytes.js";
import type { HashStateTask, RebuiltState } from "../../../shared/tasks/messages.js";
import { encodeState } from "../../../shared/transition/post-state.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import { corruption, type TableReader } from "../../store/reader.js";
import { isSnapshotDue, tables } from "../../store/schema.js";
import { readHeaderRow } from "./block-rows.js";

export function hasSnapshot({ parent, slot }: BlockNode): boolean {
  return !parent || isSnapshotDue(parent.slot, slot);
}

/** The history's entries from the slot of `base` up to that of `node`, from the parent links. */
function historyBetween(base: BlockNode, node: BlockNode): Buffer {
  const history = Buffer.alloc((node.slot - base.slot) * ROOT_BYTES);
  for (const { slot, root } of node.parent?.lineageAbove(base.slot - 1) ?? []) {
    writeRoot(history, (slot - base.slot) * ROOT_BYTES, root);
  }
  return history;
}

/** Reads the rows of a stored state, puts them together, and checks the root that `hash` finds. */
export async function rebuildState(
  reader: TableReader,
  node: BlockNode,
  hash: (task: HashStateTask) => RebuiltState | Promise<RebuiltState>,
): Promise<RebuiltState> {
  let base = node;
  while (base.parent && !hasSnapshot(base)) base = base.parent;
  const [header, snapshot, diff] = await Promise.all([
    readHeaderRow(reader, node.root),
    reader.require(tables.snapshots, base.root),
    base === node ? undefined : reader.require(tables.diffs, node.root),
  ]);
  const parentRoot = header.subarray(HEADER.parentRoot, HEADER.stateRoot);
  if (diff && !sameBytes(splitDiff(diff).baseBlockRoot, parentRoot)) {
    throw corruption(tables.diffs, node.root, "its base is not the block's parent");
  }

  // A diff holds whole values, so only the last one matters; parent links give the history.
  const fields = splitState(snapshot);
  const moved = diff
    ? encodeState(fields, header, diff, fields.historicalBlockHashes, historyBetween(base, node))
    : joinState(fields);
  let state: RebuiltState;
  try {
    state = await hash({ moved });
  } catch (error) {
    throw hasCode(error, "DECODE_ERROR")
      ? corruption(tables.snapshots, base.root, messageOf(error))
      : error;
  }
  const expected = readRoot(header, HEADER.stateRoot);
  if (state.root === expected) return state;
  const problem = `the state's root is ${state.root}, but the header says ${expected}`;
  if (!diff) throw corruption(tables.snapshots, base.root, problem);
  throw corruption(
    tables.diffs,
    node.root,
    `on top of ${tables.snapshots.name}[${base.root}], ${problem}`,
  );
}
