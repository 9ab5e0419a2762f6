import type { BlockRef, Root } from "../bytes.js";
import type { LocalStore } from "../module-store/local-store.js";
import type { BlockBody } from "../ssz/types.js";

/** A block as a module sees it, without its proof. */
export interface ModuleBlock extends BlockRef {
  /** The root of the block before it. */
  readonly parentRoot: Root;
  /** The root of the state after it. */
  readonly stateRoot: Root;
  /** The validator that proposed it. */
  readonly proposerIndex: number;
  /** Its votes, decoded on first use. */
  readonly body: BlockBody;
}

/** A block joined or left the canonical chain, or the finalized checkpoint changed. */
export type ModuleEvent =
  | { readonly type: "block-applied" | "block-reverted"; readonly block: ModuleBlock }
  | { readonly type: "finalized"; readonly checkpoint: BlockRef };

/** The `[config]` table of a manifest. */
export type ModuleConfig = Readonly<Record<string, unknown>>;

/**
 * The exports of a JavaScript module. Each call is one transaction and may be asynchronous. It
 * fails if it throws or returns an `Error`.
 */
export interface ModuleHandlers {
  /** Runs at every start, before any event. */
  init?(config: ModuleConfig, store: LocalStore): unknown;
  /** Runs for each event, in order. */
  onEvent(event: ModuleEvent, store: LocalStore): unknown;
}
