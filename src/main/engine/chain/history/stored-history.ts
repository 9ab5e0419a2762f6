import { type BlockRef, type Root, ZERO_ROOT } from "../../../../shared/bytes.js";
import type { History } from "../../../../shared/transition/history.js";
import type { KeepProofs } from "../../store/schema.js";
import { HistoryRuns } from "./history-runs.js";
import { type ChainTips, firstKeptSlot, pruningCutoff } from "./retention.js";
import { type SlotRun, SlotRuns } from "./slot-runs.js";

/** `expired` is older than proofs are kept; `foreign` is not in the anchor's history. */
export type BackfillNeed = "wanted" | "held" | "expired" | "foreign";

export interface StoredHistoryOptions {
  readonly anchor: BlockRef;
  /** The blocks before the anchor. */
  readonly anchorHistory: History;
  /** Read at each use, so it follows the chain. */
  readonly tips: ChainTips;
  readonly keepProofs: KeepProofs;
  /** Where the newest run with proofs starts. */
  readonly servedFromSlot: number;
}

const openRun = (from: number): SlotRuns => new SlotRuns([{ from, to: Number.POSITIVE_INFINITY }]);

/**
 * The one owner of which blocks and proofs are stored. The writer changes it together with the
 * tables, and each commit gives readers a `snapshot`.
 */
export class StoredHistory extends HistoryRuns {
  keepProofs: KeepProofs;
  readonly #tips: ChainTips;
  /** The anchor's history, and then the anchor. */
  readonly #roots: History;

  /** It starts with the blocks above the anchor. Those up to the anchor are added one by one. */
  constructor({ anchor, anchorHistory, tips, keepProofs, servedFromSlot }: StoredHistoryOptions) {
    super(anchor.slot, openRun(anchor.slot + 1), openRun(servedFromSlot));
    this.keepProofs = keepProofs;
    this.#tips = tips;
    this.#roots = anchorHistory.extend(anchor.root, 0);
  }

  get cutoff(): number {
    return pruningCutoff(this.#tips, this.keepProofs);
  }

  /** The slots in which backfill can still lower `servedFromSlot`, if there are any. */
  get backfillRange(): SlotRun | undefined {
    const from = this.#lowestWanted;
    const to = this.servedFromSlot;
    return from < to && to <= this.anchorSlot + 1 ? { from, to } : undefined;
  }

  needOf({ slot, root }: BlockRef): BackfillNeed {
    if (this.#roots.rootAt(slot) !== root) return "foreign";
    if (slot < this.#lowestWanted) return slot === this.anchorSlot ? "held" : "expired";
    return this.hasProof(slot) ? "held" : "wanted";
  }

  /** The block at `slot` of the anchor's history, if backfill still wants it. */
  wantedRootAt(slot: number): Root | undefined {
    const root = this.#roots.rootAt(slot);
    return root !== ZERO_ROOT && this.needOf({ slot, root }) === "wanted" ? root : undefined;
  }

  /** Records the header and body of a block up to the anchor. */
  addBlock(slot: number): void {
    this.blocks.add(this.#withEmptySlots(slot));
  }

  /** Records the proof of a block up to the anchor. */
  addProof(slot: number): void {
    this.proofs.add(this.#proofRunOf(slot));
  }

  /** Forgets the proofs below the cutoff, and returns the slots whose rows must be deleted. */
  prune(): SlotRun | undefined {
    const from = this.proofs.runs[0]?.from ?? 0;
    const { cutoff } = this;
    if (cutoff <= from) return undefined;
    const to = this.#runBoundaryAt(cutoff);
    if (to <= from) return undefined;
    this.proofs.removeBelow(to);
    return { from, to };
  }

  snapshot(): HistoryRuns {
    return new HistoryRuns(this.anchorSlot, this.blocks.copy(), this.proofs.copy());
  }

  /** Backfill stops above genesis, which peers never send. */
  get #lowestWanted(): number {
    return Math.max(1, firstKeptSlot(this.#tips.head, this.keepProofs));
  }

  /** Only the newest run has a stored start. The others must be cut where a reopen would find them. */
  #runBoundaryAt(cutoff: number): number {
    const nextBlock = this.#blockAtOrAbove(cutoff);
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
    while (from > 1 && this.#roots.isEmptyAt(from - 1)) from--;
    return { from, to: this.#blockAtOrAbove(slot + 1) };
  }

  /** Above the anchor, a branch can bring a block to any slot. */
  #blockAtOrAbove(slot: number): number {
    let found = slot;
    while (found < this.anchorSlot && this.#roots.isEmptyAt(found)) found++;
    return found;
  }
}
