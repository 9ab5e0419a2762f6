import type { BlockRef } from "../../../shared/bytes.js";
import type { ErrorCode } from "../../../shared/errors.js";

/** How to sync. */
export interface SyncOptions {
  /** After catching up, also fetch the blocks below the checkpoint. Default false. */
  readonly backfill?: boolean;
  /**
   * Imports a block only once a peer's announced head descends from it, or a quarter of `aheadBytes`
   * of blocks do. It is for a database without a verifier. Default false.
   */
  readonly announcedOnly?: boolean;
  /**
   * Slots in a request, at most 1,024. By default, as many as take about 3 MiB, or up to 12 MiB from
   * a fast peer, and at most 256. More saves round trips, but a response must arrive within the 10 s
   * that its server allows.
   */
  readonly rangeSlots?: number;
  /** How long one response may take. What came by then is kept. Default 10 s. */
  readonly timeoutMs?: number;
  /** The memory for blocks that are downloaded and not yet committed, 1 MiB or more. Default 128 MiB. */
  readonly aheadBytes?: number;
  /** Ends the sync after the current commit. */
  readonly signal?: AbortSignal;
  /** Called after each commit, with the last block in it. */
  readonly onProgress?: (block: BlockRef) => void;
  /** Called as a phase starts, every second, and at the end. */
  readonly onStatus?: (progress: SyncProgress) => void;
  /** Called with each fault as it is found, so that a peer can be dropped at once. */
  readonly onFault?: (fault: PeerFault) => void;
}

/** Where a sync stands, for people to read. */
export interface SyncProgress {
  /** `backfill` once nothing is left to fetch above the checkpoint. */
  readonly phase: "forward" | "backfill";
  /** The slot reached: the head's, or in backfill `servedFromSlot`. */
  readonly slot: number;
  /** The highest head that a peer still in use announces, or in backfill the lowest slot wanted. */
  readonly targetSlot: number;
  /** Blocks stored a second, over the last ten seconds. */
  readonly blocksPerSecond: number;
  /** At the pace of the last ten seconds; `undefined` while there is none. */
  readonly secondsLeft: number | undefined;
  /** Peers with a request open, or with blocks that wait to be imported. */
  readonly peersInUse: number;
}

/** Something that went wrong with one peer. */
export interface PeerFault {
  /** Its `id`. */
  readonly peer: string;
  /** The protocol's reason, the peer's own error, or such as `TIMEOUT`. */
  readonly code: ErrorCode;
  /** For people. */
  readonly message: string;
  /** Of the block at fault, if there is one. */
  readonly slot?: number;
  /** The peer sent what no honest one would, and deserves a penalty. */
  readonly invalid: boolean;
}

export type Failure = Pick<PeerFault, "code" | "message" | "slot">;

/** How a sync ended. */
export interface SyncResult {
  /**
   * `synced`: no credible peer is ahead, or at least as many agree with our head. `checkpoint-required`: the peers that serve us no
   * longer hold the blocks needed. `stalled`: try again, or with other peers.
   */
  readonly outcome: "synced" | "checkpoint-required" | "stalled" | "aborted";
  /** The head once the sync had ended. */
  readonly head: BlockRef;
  /** Blocks stored with their states. */
  readonly imported: number;
  /** Blocks stored below the checkpoint. */
  readonly backfilled: number;
  /** How far down the proofs held now reach. */
  readonly servedFromSlot: number;
  /** In the order they were found, each code once for a peer. */
  readonly faults: readonly PeerFault[];
}

/** How to fetch one block. */
export type FetchOptions = Pick<SyncOptions, "announcedOnly" | "signal">;

/** How a fetch by root ended. */
export interface FetchResult {
  /** Blocks stored with their states. It is 0 if the peer lacks a block, or too many are missing. */
  readonly imported: number;
  /** Some clients serve by root what they have not checked, so an invalid block may be an honest peer's. */
  readonly faults: readonly PeerFault[];
}
