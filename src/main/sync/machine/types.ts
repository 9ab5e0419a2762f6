import type { BlockRef, Root } from "../../../shared/bytes.js";
import type { ReceivedChunk } from "../../ingest/response-reader.js";
import type { PeerFault } from "../sync-result.js";
import type { Batch } from "./batches.js";
import type { Peer } from "./peer.js";

/** The slots from `from` up to, but not including, `to`. */
export interface SlotRange {
  readonly from: number;
  readonly to: number;
}

export type Failure = Pick<PeerFault, "code" | "message" | "slot">;

/** A downloaded block. It has not been checked, and holds its chunk's buffer until it is released. */
export interface Download extends BlockRef {
  readonly parentRoot: Root;
  readonly hasProof: boolean;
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
  /** The slots that backfill has yet to cover, if any. */
  backfillRange(): SlotRange | undefined;
  /** The block at this slot of the anchor's history, if backfill still wants it. */
  wantedRootAt(slot: number): Root | undefined;
}

/** What the machine has done for it. None of these calls it back before it has returned. */
export interface Driver {
  /** Sends a request, and returns the function that cancels it. */
  request(peer: Peer, batch: Batch): () => void;
  import(block: Download): void;
  report(fault: PeerFault): void;
  /** The memory that responses and downloaded blocks take now. */
  heldBytes(): number;
}

export interface SyncSettings {
  /** Without it, a request is sized by the blocks seen so far. */
  readonly rangeSlots: number | undefined;
  readonly timeoutMs: number;
  readonly backfill: boolean;
  readonly announcedOnly: boolean;
  readonly aheadBytes: number;
}
