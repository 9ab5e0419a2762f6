import { type BlockRef, type Root, ZERO_ROOT } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import type { History } from "../../../../shared/transition/history.js";
import type { BlockNode, BlockTree } from "../../fork-choice/block-tree.js";
import { PROOF_RETENTION_SLOTS } from "../../store/schema.js";
import type { SlotRun, SlotRuns } from "./slot-runs.js";

export interface TreeAtCommit {
  readonly tree: BlockTree;
  /** The tree only grows, so its size stands for its blocks. */
  readonly blockCount: number;
  /** Its highest canonical block. */
  readonly tip: BlockNode;
}

export interface HistoryParts {
  /** Fork choice's tree, whose anchor is the checkpoint. */
  readonly tree: BlockTree;
  /** The checkpoint's history, and then the checkpoint. */
  readonly roots: History;
  /** The blocks with states that do not descend from the checkpoint, ascending by anchor. */
  readonly olderTrees: readonly TreeAtCommit[];
  readonly blocks: SlotRuns;
  readonly proofs: SlotRuns;
  readonly states: SlotRuns;
}

const newestOf = ({ runs }: SlotRuns): SlotRun => present(runs.at(-1), "the newest run");

/**
 * The runs of slots in which every canonical block is stored, those in which each has its proof, and
 * those in which each has its state. A row that they cover and that is missing is corruption. The
 * newest run of each kind has no end, and above the checkpoint it covers every branch.
 */
export class HistoryRuns {
  protected parts: HistoryParts;

  constructor(parts: HistoryParts) {
    this.parts = parts;
  }

  /** Genesis, or the newest checkpoint that the database started from or moved to. */
  get checkpoint(): BlockNode {
    return this.parts.tree.anchor;
  }

  /** The first block of the newest run with states. */
  get anchor(): BlockRef {
    const slot = newestOf(this.parts.states).from;
    return { slot, root: this.rootAt(slot) };
  }

  /** The start of the newest run with proofs. */
  get servedFromSlot(): number {
    return newestOf(this.parts.proofs).from;
  }

  /** The start of the newest run of blocks, with proofs or without. */
  get storedFromSlot(): number {
    return newestOf(this.parts.blocks).from;
  }

  get blockRuns(): readonly SlotRun[] {
    return this.parts.blocks.runs;
  }

  get proofRuns(): readonly SlotRun[] {
    return this.parts.proofs.runs;
  }

  get stateRuns(): readonly SlotRun[] {
    return this.parts.states.runs;
  }

  get olderTrees(): readonly TreeAtCommit[] {
    return this.parts.olderTrees;
  }

  /** Of any block with a state. No proof has been pruned within a day of it. */
  get highestSlot(): number {
    const { tree, olderTrees } = this.parts;
    return olderTrees.reduce((slot, it) => Math.max(slot, it.tree.highestSlot), tree.highestSlot);
  }

  /** The canonical block of a slot up to the checkpoint's, stored or not, or the zero root. */
  rootAt(slot: number): Root {
    return this.parts.roots.rootAt(slot);
  }

  isEmptyAt(slot: number): boolean {
    return this.parts.roots.isEmptyAt(slot);
  }

  /** Whether the block is the checkpoint or one of its ancestors. */
  leadsToCheckpoint({ slot, root }: BlockRef): boolean {
    return root !== ZERO_ROOT && this.rootAt(slot) === root;
  }

  /** The first canonical block from `slot` up. Above the checkpoint, a branch can bring one to any slot. */
  blockSlotFrom(slot: number): number {
    let found = slot;
    while (found < this.checkpoint.slot && this.isEmptyAt(found)) found++;
    return found;
  }

  /** Whether a tree starts at this slot. Such a block may have come as a state alone. */
  isAnchorAt(slot: number): boolean {
    return (
      slot === this.checkpoint.slot || this.olderTrees.some(({ tree }) => tree.anchor.slot === slot)
    );
  }

  /** Whether the canonical block of this slot has a header and a canonical row. */
  hasHeader(slot: number): boolean {
    return this.parts.blocks.has(slot) || this.isAnchorAt(slot);
  }

  hasBody(slot: number): boolean {
    return this.parts.blocks.has(slot);
  }

  /** Genesis has no proof, although a run may start there. */
  hasProof(slot: number): boolean {
    return slot > 0 && this.parts.proofs.has(slot);
  }

  hasState(slot: number): boolean {
    return this.parts.states.has(slot);
  }

  /** As `hasBody`, for a stored block of any branch. */
  mustHaveBody(block: BlockRef): boolean {
    return this.hasBody(block.slot) || this.#isBesideRuns(block);
  }

  /** As `hasProof`, for a stored block of any branch. */
  mustHaveProof(block: BlockRef): boolean {
    if (!this.#isBesideRuns(block)) return this.hasProof(block.slot);
    return block.slot >= this.highestSlot - PROOF_RETENTION_SLOTS;
  }

  blockRunAt(slot: number): SlotRun | undefined {
    return this.parts.blocks.runAt(slot);
  }

  proofRunAt(slot: number): SlotRun | undefined {
    return this.parts.proofs.runAt(slot);
  }

  stateRunAt(slot: number): SlotRun | undefined {
    return this.parts.states.runAt(slot);
  }

  /** The lowest stored blocks that lack states, and follow one that has a state, or genesis. */
  statesDue(genesisRoot: Root): SlotRun | undefined {
    const runs = this.stateRuns;
    const isGenesisDue = !this.hasState(0) && this.rootAt(0) === genesisRoot;
    const starts = [isGenesisDue ? 0 : undefined, ...runs.map(({ to }) => to)];
    for (const [index, next] of runs.entries()) {
      const from = starts[index];
      if (from === undefined) continue;
      const stored = this.blockRunAt(Math.max(1, from));
      if (stored) return { from, to: Math.min(stored.to, next.from) };
    }
    return undefined;
  }

  /** The runs do not speak of the side blocks of an older tree. */
  #isBesideRuns(block: BlockRef): boolean {
    if (this.olderTrees.length === 0) return false;
    return block.slot <= this.checkpoint.slot
      ? !this.leadsToCheckpoint(block)
      : !this.parts.tree.has(block.root);
  }
}
