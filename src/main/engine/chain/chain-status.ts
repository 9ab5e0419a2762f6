import { type BlockRef, refOf } from "../../../shared/bytes.js";
import type { Pointers } from "../fork-choice/fork-choice.js";
import type { WriteBatch } from "../store/tables.js";

/** Where the chain stands, as of a commit. */
export interface ChainStatus {
  /** The block that fork choice arrives at. */
  readonly head: BlockRef;
  /** The highest checkpoint that any stored block justifies. */
  readonly justified: BlockRef;
  /** Follows the head, so a reorg can move it backwards. */
  readonly finalized: BlockRef;
  /** The deepest block that two thirds of the pending votes backed. Only ticks move it. */
  readonly safeTarget: BlockRef;
  /** From this block up, every canonical block has its state. It moves back as a gap is filled. */
  readonly anchor: BlockRef;
  /** Genesis, or the newest checkpoint that the database started from or moved to. The head descends from it. */
  readonly checkpoint: BlockRef;
  /** From this slot up, every canonical block but genesis has its proof. */
  readonly servedFromSlot: number;
  /** How many slots back from the head proofs are kept. */
  readonly keepProofs: number | "all";
  /** The last interval that a tick has processed. */
  readonly interval: number;
}

type HistoryFields = "anchor" | "checkpoint" | "servedFromSlot" | "keepProofs";

export function statusOf(
  pointers: Pointers,
  { anchor, checkpoint, servedFromSlot, keepProofs }: Pick<ChainStatus, HistoryFields>,
): ChainStatus {
  const frozen = (block: BlockRef): BlockRef => Object.freeze(refOf(block));
  return Object.freeze({
    head: frozen(pointers.head),
    justified: frozen(pointers.justified),
    finalized: frozen(pointers.finalized),
    safeTarget: frozen(pointers.safeTarget),
    anchor: frozen(anchor),
    checkpoint: frozen(checkpoint),
    servedFromSlot,
    keepProofs,
    interval: pointers.interval,
  });
}

type MutableStatus = Omit<ChainStatus, "anchor" | "checkpoint" | "keepProofs">;

/** Writes the metadata that differs from `before`, or all of it. */
export function putStatus(batch: WriteBatch, status: MutableStatus, before?: MutableStatus): void {
  const { head, justified, finalized, safeTarget, servedFromSlot, interval } = status;
  if (head.root !== before?.head.root) batch.putMetadata("head", head.root);
  if (justified.root !== before?.justified.root) batch.putMetadata("latest_justified", justified);
  if (finalized.root !== before?.finalized.root) batch.putMetadata("latest_finalized", finalized);
  if (safeTarget.root !== before?.safeTarget.root)
    batch.putMetadata("safe_target", safeTarget.root);
  if (servedFromSlot !== before?.servedFromSlot)
    batch.putMetadata("served_from_slot", servedFromSlot);
  if (interval !== before?.interval) batch.putMetadata("last_processed_interval", interval);
}
