import { type BlockRef, type Root, ZERO_ROOT } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import type { History } from "../../../../shared/transition/history.js";
import type { BlockNode, BlockTree } from "../../fork-choice/block-tree.js";
import type { KeepProofs } from "../../store/schema.js";
import { type HistoryParts, HistoryRuns } from "./history-runs.js";
import { type ChainTips, firstKeptSlot, pruningCutoff } from "./retention.js";
import { type SlotRun, SlotRuns } from "./slot-runs.js";

/**
 * `expired` is older than proofs are kept, and than every state. One that is as old but lies in a gap is
 * `wanted-without-proof`. `foreign` is not in the checkpoint's history.
 */
export type BackfillNeed = "wanted" | "wanted-without-proof" | "held" | "expired" | "foreign";

export interface StoredHistoryOptions {
  /** Fork choice's tree. */
  readonly tree: BlockTree;
  /** The blocks before its anchor. */
  readonly anchorHistory: History;
  /** Read at each use, so it follows the chain. */
  readonly tips: ChainTips;
  readonly keepProofs: KeepProofs;
  /** Where the newest run with proofs starts. */
  readonly servedFromSlot: number;
}

const openRun = (from: number): SlotRuns => new SlotRuns([{ from, to: Number.POSITIVE_INFINITY }]);

function partsOf(tree: BlockTree, anchorHistory: History, servedFromSlot: number): HistoryParts {
  const { slot, root } = tree.anchor;
  return {
    tree,
    roots: anchorHistory.extend(root, 0),
    olderTrees: [],
    blocks: openRun(slot + 1),
    proofs: openRun(servedFromSlot),
    states: openRun(slot),
  };
}

/**
 * The one owner of which blocks, proofs and states are stored. The writer changes it together with
 * the tables, and each commit gives readers a `snapshot`.
 */
export class StoredHistory extends HistoryRuns {
  keepProofs: KeepProofs;
  readonly #tips: ChainTips;
  /** The side blocks of older trees are in no run, and from this slot up may still have proofs. */
  #sideProofsFrom = Number.POSITIVE_INFINITY;

  /** It starts with the blocks above the checkpoint. The others are added one by one. */
  constructor({ tree, anchorHistory, tips, keepProofs, servedFromSlot }: StoredHistoryOptions) {
    super(partsOf(tree, anchorHistory, servedFromSlot));
    this.keepProofs = keepProofs;
    this.#tips = tips;
  }

  get cutoff(): number {
    return pruningCutoff(this.#tips, this.keepProofs);
  }

  /** From the lowest slot that backfill wants to the highest, if it wants any. */
  get backfillRange(): SlotRun | undefined {
    const { servedFromSlot, storedFromSlot } = this;
    const kept = this.#lowestKept;
    const proofs = { from: this.proofRunAt(kept)?.to ?? kept, to: servedFromSlot };
    const oldest = Math.max(1, this.#oldestStateSlot);
    const blocks = { from: this.blockRunAt(oldest)?.to ?? oldest, to: storedFromSlot };
    const wanted = [
      // Proofs that were pruned above the checkpoint do not come back.
      ...(servedFromSlot <= this.checkpoint.slot + 1 ? [proofs] : []),
      ...(this.olderTrees.length > 0 ? [blocks] : []),
    ].filter(({ from, to }) => from < to);
    if (wanted.length === 0) return undefined;
    return {
      from: Math.min(...wanted.map(({ from }) => from)),
      to: Math.max(...wanted.map(({ to }) => to)),
    };
  }

  needOf(block: BlockRef): BackfillNeed {
    const { slot } = block;
    if (!this.leadsToCheckpoint(block)) return "foreign";
    if (slot >= this.#lowestKept) return this.hasProof(slot) ? "held" : "wanted";
    if (this.olderTrees.length > 0 && slot >= Math.max(1, this.#oldestStateSlot))
      return this.hasBody(slot) ? "held" : "wanted-without-proof";
    return slot === this.checkpoint.slot ? "held" : "expired";
  }

  /** The block at `slot` of the checkpoint's history, if backfill still wants it. */
  wantedRootAt(slot: number): Root | undefined {
    const root = this.rootAt(slot);
    const need = root === ZERO_ROOT ? undefined : this.needOf({ slot, root });
    return need === "wanted" || need === "wanted-without-proof" ? root : undefined;
  }

  /** Whether a block that follows this one would be on a branch that has left the chain before the checkpoint. */
  isBeforeCheckpoint(root: Root, belowSlot: number): boolean {
    if (this.olderTrees.some(({ tree }) => tree.has(root))) return true;
    const last = Math.min(belowSlot, this.checkpoint.slot) - 1;
    const isAbove = (slot: number): boolean =>
      this.parts.roots.findBetween([root], Math.max(-1, slot), last).size > 0;
    // A parent is nearly always a few slots back, and the whole history takes a millisecond.
    return root !== ZERO_ROOT && (isAbove(last - 64) || isAbove(-1));
  }

  /** Records the header and body of a block up to the checkpoint. */
  addBlock(slot: number): void {
    this.parts.blocks.add(this.#withEmptySlots(slot));
  }

  /** Records the proof of a block up to the checkpoint. */
  addProof(slot: number): void {
    this.parts.proofs.add(this.#proofRunOf(slot));
  }

  /** Records a tree below the checkpoint, or that one has grown. `tip` is its highest canonical block. */
  setOlderTree(tree: BlockTree, tip: BlockNode): void {
    const olderTrees = this.olderTrees
      .filter((older) => older.tree !== tree)
      .concat({ tree, tip, blockCount: tree.size })
      .sort((a, b) => a.tree.anchor.slot - b.tree.anchor.slot);
    this.parts = { ...this.parts, olderTrees };
    this.parts.states.add({ from: tree.anchor.slot, to: this.blockSlotFrom(tip.slot + 1) });
    // The last commit has pruned them up to the cutoff.
    if (tree.size > tip.depth + 1)
      this.#sideProofsFrom = Math.min(this.#sideProofsFrom, this.cutoff);
  }

  /**
   * Makes `tree`, which has only its anchor, the newest. The last one becomes an older tree, of which
   * the new checkpoint's history holds `tip`. The runs are cut there, as a reopen would find them.
   */
  moveTo(tree: BlockTree, anchorHistory: History, tip: BlockNode): void {
    const before = this.parts;
    const { olderTrees } = before;
    this.parts = { ...partsOf(tree, anchorHistory, tree.anchor.slot + 1), olderTrees };
    const keep = (old: SlotRuns, runs: SlotRuns, firstOf: (from: number) => SlotRun): void => {
      for (const run of old.runs.slice(0, -1)) runs.add(run);
      const first = firstOf(present(old.runs.at(-1), "the newest run").from);
      const to = this.blockSlotFrom(tip.slot + 1);
      if (first.to <= to) runs.add({ from: first.from, to });
    };
    const { blocks, proofs, states } = this.parts;
    keep(before.blocks, blocks, (from) => this.#withEmptySlots(this.blockSlotFrom(from)));
    keep(before.proofs, proofs, (from) => this.#proofRunOf(this.blockSlotFrom(Math.max(1, from))));
    for (const run of before.states.runs.slice(0, -1)) states.add(run);
    states.add({ from: present(before.states.runs.at(-1), "a run").from, to: tip.slot + 1 });
    this.setOlderTree(before.tree, tip);
    if (before.tree.size > tip.depth + 1) this.#sideProofsFrom = 0;
  }

  /** Forgets the proofs below the cutoff, and returns the slots whose rows must be deleted. */
  prune(): SlotRun | undefined {
    const { cutoff } = this;
    const runsFrom = this.proofRuns[0]?.from ?? 0;
    const from = Math.min(runsFrom, this.#sideProofsFrom);
    if (cutoff <= from) return undefined;
    const boundary = cutoff > runsFrom ? this.#runBoundaryAt(cutoff) : runsFrom;
    if (boundary <= runsFrom && cutoff <= this.#sideProofsFrom) return undefined;
    this.parts.proofs.removeBelow(boundary);
    this.#sideProofsFrom = Math.max(this.#sideProofsFrom, cutoff);
    return { from, to: cutoff };
  }

  snapshot(): HistoryRuns {
    const { blocks, proofs, states } = this.parts;
    const runs = { blocks: blocks.copy(), proofs: proofs.copy(), states: states.copy() };
    return new HistoryRuns({ ...this.parts, ...runs });
  }

  /** Backfill stops above genesis, which peers never send. */
  get #lowestKept(): number {
    return Math.max(1, firstKeptSlot(this.#tips.head, this.keepProofs));
  }

  get #oldestStateSlot(): number {
    return present(this.stateRuns[0], "a run").from;
  }

  /** Only the newest run has a stored start. The others must be cut where a reopen would find them. */
  #runBoundaryAt(cutoff: number): number {
    const nextBlock = this.blockSlotFrom(cutoff);
    if (nextBlock >= this.servedFromSlot) return cutoff;
    return this.hasProof(nextBlock) ? this.#proofRunOf(nextBlock).from : nextBlock;
  }

  /** Genesis needs no proof, so a run that reaches down to it includes it. */
  #proofRunOf(slot: number): SlotRun {
    const { from, to } = this.#withEmptySlots(slot);
    return { from: from <= 1 ? 0 : from, to };
  }

  #withEmptySlots(slot: number): SlotRun {
    let from = slot;
    while (from > 1 && this.isEmptyAt(from - 1)) from--;
    return { from, to: this.blockSlotFrom(slot + 1) };
  }
}
