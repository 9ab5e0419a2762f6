import { fromHex, ROOT_BYTES, readRoot } from "../../../shared/bytes.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { encodeState } from "../../../shared/transition/post-state.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import type { Pointers } from "../fork-choice/fork-choice.js";
import { tables } from "../store/schema.js";
import { corruption, type TableReader } from "../store/tables.js";
import type { StateRows } from "./writes/block-rows.js";

const SNAPSHOT_SLOTS = 1024;
/** Less than the proof of a real block. */
const SMALL_SNAPSHOT_BYTES = 128 * 1024;
/** How many are stored whole in 1,024 slots. Side branches cannot use up those of the head's chain. */
const WHOLE_SNAPSHOTS = { onHead: 4, smallOnSide: 4 };

const periodOf = (slot: number): number => Math.floor(slot / SNAPSHOT_SLOTS);

/** A block gets a snapshot if the edge from its parent crosses a 1,024-slot boundary. */
export function isSnapshotDue(parentSlot: number, slot: number): boolean {
  return periodOf(parentSlot) < periodOf(slot);
}

/** Whether the block has a row in `state_snapshots`. */
export function hasSnapshot({ parent, slot }: BlockNode): boolean {
  return !parent || isSnapshotDue(parent.slot, slot);
}

/**
 * Decides which snapshots are stored whole. A proposer could otherwise turn each of many tiny blocks
 * into megabytes. Where one is left out, the parent's root stands in for the state, which tells it
 * from one that was lost.
 */
export class SnapshotPolicy {
  readonly #constants: ChainConstants;
  /** By stretch of 1,024 slots, how many more may be stored whole until the next open. */
  readonly #left = new Map<number, typeof WHOLE_SNAPSHOTS>();

  constructor(constants: ChainConstants) {
    this.#constants = constants;
  }

  /** The row of a block that is about to be stored, if it is due a snapshot. */
  rowFor(
    { block, state: { history }, diff, snapshotBytes }: StateRows,
    { head, finalized }: Pick<Pointers, "head" | "finalized">,
  ): Buffer | undefined {
    if (snapshotBytes === 0) return undefined;
    const left = this.#left.get(periodOf(block.slot)) ?? { ...WHOLE_SNAPSHOTS };
    this.#left.set(periodOf(block.slot), left);
    const isLive = history.rootAt(finalized.slot) === finalized.root;
    if (block.parentRoot === head.root && left.onHead > 0) left.onHead--;
    else if (isLive && snapshotBytes <= SMALL_SNAPSHOT_BYTES && left.smallOnSide > 0)
      left.smallOnSide--;
    else return fromHex(block.parentRoot);
    return encodeState(this.#constants, block.header, diff, ...history.pages());
  }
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
