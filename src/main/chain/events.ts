import type { BlockRef, Root } from "../../shared/bytes.js";
import { messageOf, type VerityError } from "../../shared/errors.js";
import type { PlainVote } from "../../shared/plain-vote.js";
import type { Logger } from "../telemetry/logger.js";

/** The three kinds of message that peers gossip. */
export type GossipKind = "block" | "aggregate" | "attestation";

/** What each event carries. Those of a change are sent after its commit, in the order of their causes. */
export interface ChainEvents {
  /** A block was stored with its state, on whichever branch. Backfilled blocks send nothing. */
  block: BlockRef & { readonly parentRoot: Root };
  /** A block came by gossip, and is not stored yet. Nothing about it has been checked. */
  gossipBlock: BlockRef;
  /** A new aggregate or single attestation has passed its checks. The node's own are included. */
  vote: PlainVote & { readonly kind: "aggregate" | "attestation" };
  /** The head left its branch. A `head` event follows. */
  reorg: {
    readonly from: BlockRef;
    readonly to: BlockRef;
    readonly commonAncestor: BlockRef;
    /** How many blocks left the canonical chain. */
    readonly depth: number;
  };
  /** The head changed. */
  head: BlockRef;
  /** The finalized checkpoint changed; in a reorg, perhaps backwards. */
  finalized: BlockRef;
  /** A tick has brought fork choice to a new interval: the moment for that interval's duty. */
  tick: {
    readonly slot: number;
    /** Counted from genesis. `interval % INTERVALS_PER_SLOT` is its place in the slot. */
    readonly interval: number;
  };
  /** A message that waited for a block has proved invalid, expired, or lost its place. */
  dropped: {
    readonly kind: GossipKind;
    /** As it was given to `receiveGossip`. */
    readonly source: string | undefined;
    /** `reject` if the source is to blame. */
    readonly verdict: "ignore" | "reject";
    readonly error: VerityError;
  };
  /** A write or an fsync failed. Reads go on; every later write fails with this error. */
  stopped: VerityError;
}

export type ChainEvent = {
  [Name in keyof ChainEvents]: { readonly name: Name; readonly detail: ChainEvents[Name] };
}[keyof ChainEvents];

type Listener = (detail: never) => unknown;

/** Unlike Node's emitter, this carries on past a listener that throws or rejects. */
export class EventBus {
  readonly #listeners = new Map<keyof ChainEvents, Set<Listener>>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  on<Name extends keyof ChainEvents>(
    name: Name,
    listener: (detail: ChainEvents[Name]) => unknown,
  ): () => void {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /** For an event that takes work to make. */
  isHeard(name: keyof ChainEvents): boolean {
    return Boolean(this.#listeners.get(name)?.size);
  }

  emit({ name, detail }: ChainEvent): void {
    const listeners = this.#listeners.get(name);
    if (!listeners) return;
    for (const listener of [...listeners]) this.notify(name, listener, detail as never);
  }

  /** Calls code of the embedding program, which must not be able to hurt the engine. */
  notify<Detail>(name: string, listener: (detail: Detail) => unknown, detail: Detail): void {
    const report = (error: unknown): void =>
      this.#logger.error(`a ${name} listener threw: ${messageOf(error)}`);
    try {
      const result = listener(detail);
      if (result instanceof Promise) result.catch(report);
    } catch (error) {
      report(error);
    }
  }
}
