import type { WeightedBlock } from "../../index.js";
import type { Root } from "../../shared/bytes.js";

/** Deeper forks are drawn at this depth, so that output stays linear in the blocks. */
const MAX_INDENT_COLUMNS = 64;

interface Pending {
  readonly block: WeightedBlock;
  /** What precedes the block's own line, and the lines of its descendants. */
  readonly lead: string;
  readonly indent: string;
}

/** The `trunk`, or else the heaviest child, goes straight down; its siblings branch off before it. */
export function drawTree(
  blocks: readonly WeightedBlock[],
  trunk: ReadonlySet<Root>,
  describe: (block: WeightedBlock) => string,
): string[] {
  const children = new Map(blocks.map(({ root }): [Root, WeightedBlock[]] => [root, []]));
  const tops: WeightedBlock[] = [];
  const ranked = blocks.toSorted(
    (a, b) => Number(trunk.has(b.root)) - Number(trunk.has(a.root)) || b.weight - a.weight,
  );
  for (const block of ranked) (children.get(block.parentRoot) ?? tops).push(block);

  const lines: string[] = [];
  const stack: Pending[] = [];
  const schedule = (siblings: readonly WeightedBlock[], indent: string): void => {
    const deeper = indent.length < MAX_INDENT_COLUMNS ? `${indent}│ ` : indent;
    for (const [at, block] of siblings.entries())
      stack.push(
        at === 0 ? { block, lead: indent, indent } : { block, lead: `${indent}├─`, indent: deeper },
      );
  };
  schedule(tops, "");
  for (let next = stack.pop(); next; next = stack.pop()) {
    lines.push(`${next.lead}● ${describe(next.block)}`);
    schedule(children.get(next.block.root) ?? [], next.indent);
  }
  return lines;
}
