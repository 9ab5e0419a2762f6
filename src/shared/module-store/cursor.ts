import type { BlockRef } from "../bytes.js";

/** Slots, both ends included. */
export interface SlotRange {
  /** The lowest. */
  readonly fromSlot: number;
  /** The highest. */
  readonly toSlot: number;
}

/** How far a module has followed the chain. */
export interface Cursor {
  readonly block: BlockRef;
  readonly finalized: BlockRef;
  /** The module gets no event for a block below this slot. Stores of version 0.1 lack it. */
  readonly startSlot?: number;
  /** Whether `block` was applied with automatic undo. Stores before version 0.4 lack it. */
  readonly isAutomatic?: boolean;
  /** The last gap in the stored blocks that it went across. */
  readonly skipped?: SlotRange;
}
