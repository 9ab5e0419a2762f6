import type { BlockRef } from "../../shared/bytes.js";

/** Where a loaded module stands. */
export interface ModuleStatus {
  /** The name in its manifest. */
  readonly name: string;
  /** A `parked` module stays so until it is reloaded. */
  readonly state: "starting" | "running" | "restarting" | "parked";
  /** The tip of the chain as its committed state knows it. */
  readonly cursor: BlockRef;
  /** The last finalized checkpoint that it handled. */
  readonly finalized: BlockRef;
  /** How many slots its cursor is below the durable head. */
  readonly lagSlots: number;
  /** The committed bytes of its keys and values. */
  readonly usedBytes: number;
  /** Its last failure, until it handles another event. */
  readonly error: string | undefined;
}
