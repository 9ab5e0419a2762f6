import type { DecodedBlock } from "../../../shared/tasks/slab-block-layout.js";
import type { PostState } from "../../../shared/transition/post-state.js";

/** A block on top of a stored or staged one, with the rows of its post-state. */
export interface BlockWithState {
  readonly kind: "extension";
  readonly block: DecodedBlock;
  readonly state: PostState;
  readonly diff: Buffer;
  /** Roughly the most that its snapshot takes, or 0 if none is due. */
  readonly snapshotBytes: number;
}

/** `backfill` is in the anchor's history; `known` and `expired` are not to be written. */
export interface BlockWithoutState {
  readonly kind: "backfill" | "known" | "expired";
  readonly block: DecodedBlock;
}

declare const checked: unique symbol;

/** Only the check stage creates this type, so an unchecked block cannot reach the writer. */
export type CheckedBlock = (BlockWithState | BlockWithoutState) & { readonly [checked]: true };

/** What became of a valid block. `expired` lies below both the anchor and the pruning cutoff. */
export type BlockOutcome = "imported" | "backfilled" | "known" | "expired";
