import type { BlockRef, Root } from "../bytes.js";
import type { PlainVote } from "../ssz/attestation-data.js";
import type { BlockBody, State, Validator } from "../ssz/containers.js";
import type { LocalStore } from "./store/types.js";

/** One attestation of a block. A slot above 2^53, which no block can have, is rounded here. */
export type ModuleVote = PlainVote<number>;

/** A block as a module sees it, without its proof. */
export interface ModuleBlock extends BlockRef {
  /** The root of the block before it. */
  readonly parentRoot: Root;
  /** The root of the state after it. */
  readonly stateRoot: Root;
  /** The validator that proposed it. */
  readonly proposerIndex: number;
  /** Its attestations, with plain numbers. They are decoded on first use. */
  readonly votes: readonly ModuleVote[];
  /** The same as an SSZ value, whose slots are `bigint`s. It is decoded on first use. */
  readonly body: BlockBody;
  /** The `latest_justified` of the state after it. Absent if that cannot be computed. */
  readonly justified?: BlockRef;
  /** The `latest_finalized` of the state after it. Absent if that cannot be computed. */
  readonly finalized?: BlockRef;
}

/** The chain as of a call's block: the event's block or checkpoint, or the cursor in `init`. */
export interface ModuleChain {
  /** The start of slot 0, in Unix seconds. */
  readonly genesisTime: number;
  /** The length of a slot. Slot `n` starts at `genesisTime * 1000 + n * slotMs` Unix milliseconds. */
  readonly slotMs: number;
  /** Rebuilds the state after the block. There is none above a gap in the stored blocks. */
  state(): State | undefined;
  /** The registry. It never changes, so it is known without a state too. */
  validators(): Validator[];
}

/** A block joined or left the canonical chain, or the finalized checkpoint changed. */
export type ModuleEvent =
  | { readonly type: "block-applied" | "block-reverted"; readonly block: ModuleBlock }
  | { readonly type: "finalized"; readonly checkpoint: BlockRef };

/** The `[config]` table of a manifest. */
export type ModuleConfig = Readonly<Record<string, unknown>>;

/** The type of a module's `init`. It may be asynchronous. */
export type InitHandler = (config: ModuleConfig, store: LocalStore, chain: ModuleChain) => unknown;

/** The type of a module's `onEvent`. It may be asynchronous. */
export type EventHandler = (event: ModuleEvent, store: LocalStore, chain: ModuleChain) => unknown;

/**
 * The exports of a JavaScript module. Each call is one transaction and may be asynchronous. It
 * fails if it throws or returns an `Error`. The host always passes `chain`; a test need not.
 */
export interface ModuleHandlers {
  /** Runs at every start, before any event, and again if a reorg undoes it. */
  init?(config: ModuleConfig, store: LocalStore, chain?: ModuleChain): unknown;
  /** Runs for each event, in order. */
  onEvent(event: ModuleEvent, store: LocalStore, chain?: ModuleChain): unknown;
}
