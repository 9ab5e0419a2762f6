import type { SlotRange } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import { pagesOf } from "../../../shared/lists.js";
import type { TreeAtCommit } from "../../engine/chain/history/history-runs.js";
import type { CommitSnapshot } from "../../engine/chain/reads/commit-snapshot.js";
import type { BlockNode, BlockTree } from "../../engine/fork-choice/block-tree.js";
import { isStalled } from "../report/coverage.js";
import { joinOverlapping } from "../slot-ranges.js";
import { readFinalizedSlots } from "../votes/votes-in-blocks.js";

/** A stall's diffs take about 100 KB each. */
const DIFFS_PER_READ = 128;

/** A canonical block, and the finalized slot in its state. */
interface Point {
  readonly block: BlockNode;
  readonly finalizedSlot: number;
}

interface Scanned {
  readonly last: Point;
  readonly stalls: readonly SlotRange[];
}

/** The stall that lasts up to `toSlot` if nothing is finalized after `point`. */
const stallAfter = ({ finalizedSlot }: Point, toSlot: number): SlotRange[] =>
  isStalled(finalizedSlot, toSlot) ? [{ fromSlot: finalizedSlot + 1, toSlot }] : [];

async function pointsOf(commit: CommitSnapshot, blocks: readonly BlockNode[]): Promise<Point[]> {
  const slots: number[] = [];
  for (const page of pagesOf(blocks, DIFFS_PER_READ))
    slots.push(...(await readFinalizedSlots(commit, page)));
  return blocks.map((block, at) => ({ block, finalizedSlot: slots[at] ?? 0 }));
}

/** Finality only grows along a chain, so a stretch is halved only while it could hide the end of a stall. */
async function scan(commit: CommitSnapshot, from: Scanned, tip: BlockNode): Promise<Scanned> {
  if (tip.depth <= from.last.block.depth) return from;
  const last = present((await pointsOf(commit, [tip]))[0], "the tip");
  const stalls = [...from.stalls];
  let stretches = [{ low: from.last, high: last }];
  while (stretches.length > 0) {
    const unclear = stretches.filter(({ low, high }) => {
      const found = stallAfter(low, high.block.slot - 1);
      const isSteady =
        low.finalizedSlot === high.finalizedSlot || high.block.depth === low.block.depth + 1;
      if (isSteady) stalls.push(...found);
      return !isSteady && found.length > 0;
    });
    const middles = await pointsOf(
      commit,
      unclear.map(({ low, high }) => high.block.atDepth((low.block.depth + high.block.depth) >> 1)),
    );
    stretches = unclear.flatMap(({ low, high }, at) => {
      const middle = present(middles[at], "a middle");
      return [
        { low, high: middle },
        { low: middle, high },
      ];
    });
  }
  return { last, stalls: joinOverlapping(stalls) };
}

/** A checkpoint's own state has no diff, so the scan starts with the block after it. */
async function startOf(commit: CommitSnapshot, { tree, tip }: TreeAtCommit): Promise<Scanned> {
  const { anchor } = tree;
  const [first] = anchor.slot > 0 && tip.parent ? await pointsOf(commit, [tip.atDepth(1)]) : [];
  return { last: first ?? { block: anchor, finalizedSlot: anchor.slot }, stalls: [] };
}

/** Finds the stalls in the stored states. What is finalized is scanned only once. */
export class StallFinder {
  readonly #scanned = new WeakMap<BlockTree, Scanned>();

  /** Ascending. No block has come from the head up to `lastSlot`. */
  async find(commit: CommitSnapshot, lastSlot: number): Promise<SlotRange[]> {
    const stalls: SlotRange[] = [];
    for (const place of commit.trees) {
      const { tree, tip } = place;
      const known = this.#scanned.get(tree);
      const isValid = known?.last.block.parent && tip.descendsFrom(known.last.block);
      const start = isValid ? known : await startOf(commit, place);
      const finalizedTip = tip.atOrBefore(commit.status.finalized.slot) ?? tree.anchor;
      const finalized = await scan(commit, start, finalizedTip);
      this.#scanned.set(tree, finalized);
      const all = await scan(commit, finalized, tip);
      const isNewest = tip.root === commit.status.head.root;
      const last = isNewest
        ? { ...all.last, finalizedSlot: commit.status.finalized.slot }
        : all.last;
      stalls.push(...all.stalls, ...stallAfter(last, isNewest ? lastSlot : tip.slot));
    }
    return joinOverlapping(stalls);
  }
}
