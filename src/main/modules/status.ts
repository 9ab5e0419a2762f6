import type { BlockRef, SlotRange } from "../../shared/bytes.js";

/** Where a loaded module stands. */
export interface ModuleStatus {
  /** The name in its manifest. */
  readonly name: string;
  /** A `parked` module stays so until it is reloaded, the blocks that it lacks arrive, or a reorg removes the block that it failed on. One that has lost writes must be rewound. */
  readonly state: "starting" | "running" | "restarting" | "parked";
  /** The tip of the chain as its committed state knows it. */
  readonly cursor: BlockRef;
  /** The last finalized checkpoint that it handled. */
  readonly finalized: BlockRef;
  /** How many slots its cursor is below the durable head. */
  readonly lagSlots: number;
  /** The committed bytes of its keys and values. */
  readonly usedBytes: number;
  /** Its last failure, with the stack, until it handles another event or has caught up. */
  readonly error: string | undefined;
  /** The last gap in the stored blocks that it skipped. */
  readonly skipped?: SlotRange;
  /** Every gap that it skipped, oldest first, up to the last 64. */
  readonly skippedRanges?: readonly SlotRange[];
}

/** A manifest that could not be loaded. */
export interface ModuleFailure {
  /** Its absolute path. */
  readonly manifestPath: string;
  /** Why not. */
  readonly error: string;
}

/** What a module's store says of itself, whether or not the module is loaded. */
export interface StoreStatus
  extends Pick<ModuleStatus, "name" | "usedBytes" | "skipped" | "skippedRanges"> {
  /** The tip of the chain as the store knows it. Absent until `init` has committed. */
  readonly cursor: BlockRef | undefined;
  /** The last finalized checkpoint that the module handled. */
  readonly finalized: BlockRef | undefined;
  /** Why the module was parked, or why its store cannot be read. */
  readonly error: string | undefined;
}

/** A store's file. Of one that cannot be read only the name, the size and the error are known. */
export interface StoredModule extends Partial<StoreStatus> {
  /** The name in its manifest. */
  readonly name: string;
  /** The size of the file. */
  readonly fileBytes: number;
}
