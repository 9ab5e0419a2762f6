import type { SlotRange } from "../shared/bytes.js";
import type { MissedSlots, TreeBlock } from "../shared/display/overview.js";

/** Canonical blocks in a row that are not drawn. */
export interface OmittedBlocks extends SlotRange {
  readonly count: number;
}

/** One row of the tree. Each branch runs down a lane of its own, and the canonical chain down lane 0. */
export interface TreeRow {
  readonly entry: TreeBlock | MissedSlots | OmittedBlocks;
  /** The lane of a block's dot. */
  readonly lane: number;
  /** The lanes that come from above and end at the dot. */
  readonly children: readonly number[];
  /** The lanes that pass by. */
  readonly passing: readonly number[];
}

export const isBlock = (entry: TreeRow["entry"]): entry is TreeBlock => "root" in entry;

const slotOf = (entry: TreeRow["entry"]): number => (isBlock(entry) ? entry.slot : entry.fromSlot);

function omittedBelow({ slot, ancestor, omittedAncestors, canonical }: TreeBlock): OmittedBlocks[] {
  if (!canonical || !ancestor || omittedAncestors === 0) return [];
  return [{ fromSlot: ancestor.slot + 1, toSlot: slot - 1, count: omittedAncestors }];
}

/** Newest first. */
export function layOutTree(
  blocks: readonly TreeBlock[],
  missed: readonly MissedSlots[],
): TreeRow[] {
  /** By lane, the root of the block that it leads to. */
  const awaited: (string | undefined)[] = [undefined];
  const lanesWhere = (test: (root: string | undefined) => boolean): number[] =>
    awaited.flatMap((root, lane) => (test(root) ? lane : []));
  return [...blocks, ...missed, ...blocks.flatMap(omittedBelow)]
    .sort((a, b) => slotOf(b) - slotOf(a))
    .map((entry) => {
      const own = isBlock(entry) ? entry.root : "";
      const children = lanesWhere((root) => root === own);
      const passing = lanesWhere((root) => root !== undefined && root !== own);
      if (!isBlock(entry)) return { entry, lane: 0, children, passing };
      const free = lanesWhere((root) => root === undefined).find((lane) => lane > 0);
      const lane = entry.canonical ? 0 : (children[0] ?? free ?? awaited.length);
      for (const child of children) awaited[child] = undefined;
      awaited[lane] = entry.ancestor?.root;
      return { entry, lane, children, passing };
    });
}
