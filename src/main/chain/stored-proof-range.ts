import { type BlockRef, type Root, ZERO_ROOT } from "../../shared/bytes.js";
import type { History } from "../../shared/transition/history.js";
import type { BlockTree } from "../fork-choice/block-tree.js";
import { type KeepProofs, type Metadata, PROOF_RETENTION_SLOTS } from "../store/schema.js";

/** `expired` lies below the pruning cutoff; `foreign` is not in the anchor's history. */
export type BackfillNeed = "wanted" | "held" | "expired" | "foreign";

/** The lowest slot from which every block below `slot` has its proof. */
export function gaplessFrom(
  slot: number,
  history: History,
  hasProof: (slot: number) => boolean,
): number {
  let from = slot;
  while (from > 1 && (hasProof(from - 1) || history.rootAt(from - 1) === ZERO_ROOT)) from--;
  return from <= 1 ? 0 : from;
}

/** Tracks which blocks have stored proofs: backfill lowers the first slot, and pruning raises it. */
export class StoredProofRange {
  servedFromSlot: number;
  keepProofs: KeepProofs;
  readonly #tree: BlockTree;
  /** The anchor state's history, and then the anchor. */
  readonly #history: History;
  /** By slot up to the anchor's: whether its block came with a proof. Stale below the floor. */
  readonly #held: Uint8Array;

  constructor(
    tree: BlockTree,
    anchorHistory: History,
    { served_from_slot: servedFromSlot, keep_proofs }: Metadata,
    backfilledSlots: readonly number[],
  ) {
    const { anchor } = tree;
    this.servedFromSlot = servedFromSlot;
    this.keepProofs = keep_proofs;
    this.#tree = tree;
    this.#history = anchorHistory.extend(anchor.root, 0);
    this.#held = new Uint8Array(anchor.slot + 1);
    // A block below both slots may have been pruned under an earlier, shorter `keepProofs`.
    const unprunedFrom = Math.min(servedFromSlot, tree.highestSlot - PROOF_RETENTION_SLOTS);
    for (const slot of backfilledSlots) if (slot >= unprunedFrom) this.#held[slot] = 1;
    if (servedFromSlot <= anchor.slot) this.#held[anchor.slot] = 1;
  }

  /**
   * Nothing below this is backfilled. It counts from the highest block and not from the head, so
   * that no reorg can lower it into slots that were pruned.
   */
  get floor(): number {
    return Math.max(1, this.#keptFrom(this.#tree.highestSlot));
  }

  /** The slot below which proofs may be pruned, or 0 while that would reach unfinalized blocks. */
  cutoff({ head, finalized }: { readonly head: BlockRef; readonly finalized: BlockRef }): number {
    const cutoff = this.#keptFrom(head.slot);
    return cutoff <= finalized.slot ? cutoff : 0;
  }

  /** Whether backfill can lower `servedFromSlot` any further. */
  get canBackfill(): boolean {
    return this.servedFromSlot > this.floor && this.servedFromSlot <= this.#tree.anchor.slot + 1;
  }

  needOf({ slot, root }: BlockRef): BackfillNeed {
    if (this.#history.rootAt(slot) !== root) return "foreign";
    if (slot < this.floor) return slot === this.#tree.anchor.slot ? "held" : "expired";
    return this.#held[slot] ? "held" : "wanted";
  }

  /** The block at `slot` of the anchor's history, if backfill still wants it. */
  wantedRootAt(slot: number): Root | undefined {
    if (slot < this.floor || this.#held[slot] !== 0) return undefined;
    const root = this.#history.rootAt(slot);
    return root === ZERO_ROOT ? undefined : root;
  }

  addBackfilled(slot: number): void {
    this.#held[slot] = 1;
    if (!this.canBackfill) return;
    const hasProof = (at: number): boolean => at >= this.floor && this.#held[at] === 1;
    this.servedFromSlot = gaplessFrom(this.servedFromSlot, this.#history, hasProof);
  }

  pruneBelow(cutoff: number): void {
    this.servedFromSlot = Math.max(this.servedFromSlot, cutoff);
  }

  #keptFrom(tipSlot: number): number {
    return this.keepProofs === "all" ? 0 : Math.max(0, tipSlot - this.keepProofs);
  }
}
