import type { Root } from "../../../shared/bytes.js";
import type { ReceivedChunk } from "../../ingest/response-reader.js";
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
  readonly wireBytes: number;
  /** The memory that it adds. Blocks share buffers, and the first in each counts for all of it. */
  readonly sizeBytes: number;
  /** Its response chunk, which the machine hands on unread. */
  readonly chunk: ReceivedChunk;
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
