import type { Root } from "../../../shared/bytes.js";
import type { PeerFault } from "../sync-result.js";

/** The slots from `from` up to, but not including, `to`. */
export interface SlotRange {
  readonly from: number;
  readonly to: number;
}

export type Failure = Pick<PeerFault, "code" | "message" | "slot">;

/** A downloaded block. What it says of itself is a claim until it has been imported. */
export interface Download {
  readonly slot: number;
  readonly parentRoot: Root;
  readonly hasProof: boolean;
  /** The memory that it takes. */
  readonly sizeBytes: number;
  /** Its response chunk, which the machine hands on unread. */
  readonly chunk: Uint8Array;
}

/** All that the machine knows of the database. */
export interface ChainFacts {
  anchorSlot(): number;
  finalizedSlot(): number;
  headSlot(): number;
  clockSlot(): number;
  /** Whether this block is stored with its state. */
  holds(root: Root): boolean;
  /** Whether `tip` is stored, and it or an ancestor lies in `range`. */
  hasAncestorIn(tip: Root, range: SlotRange): boolean;
  /** The slots that backfill has yet to cover, if any. */
  backfillRange(): SlotRange | undefined;
  lacksProofAt(slot: number): boolean;
}

export interface SyncSettings {
  /** Without it, a request is sized by the blocks seen so far. */
  readonly rangeSlots: number | undefined;
  readonly timeoutMs: number;
  readonly backfill: boolean;
  /** The most memory that downloaded blocks may take while they wait. */
  readonly aheadBytes: number;
}
