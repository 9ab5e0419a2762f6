import type { BlockRef, SlotRange } from "../../bytes.js";

/** Which part of a list of keys to return. */
export interface KeyPage {
  /** Starts after this key, such as the last one of the page before. */
  readonly after?: string | undefined;
  /** The most keys to return. */
  readonly limit?: number | undefined;
}

/** A module's keys, as one transaction sees them. Every method throws `HostError` on failure. */
export interface LocalStore {
  /** A copy of the value, or `undefined` if the key is not set. */
  get(key: string): Uint8Array | undefined;
  /** Stores a copy of `value`. A key is 1 to 1,978 bytes of UTF-8, a value at most 64 MiB. */
  set(key: string, value: Uint8Array): void;
  /** Does nothing if the key is not set. */
  delete(key: string): void;
  /** The keys that start with `prefix`, in the order of their UTF-8 bytes: all, or one page. */
  listKeys(prefix?: string, page?: KeyPage): string[];
}

/** How far a module has followed the chain. */
export interface Cursor {
  readonly block: BlockRef;
  readonly finalized: BlockRef;
  /** The module gets no event for a block below this slot. Stores of version 0.1 lack it. */
  readonly startSlot?: number;
  /** Whether `block` was applied with automatic undo. Stores before version 0.4 lack it. */
  readonly isAutomatic?: boolean;
  /** The last gap in the stored blocks that it skipped. */
  readonly skipped?: SlotRange;
  /** Those before it, oldest first. */
  readonly skippedEarlier?: readonly SlotRange[];
}
