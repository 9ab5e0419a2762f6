import type { BlockRef } from "../../shared/bytes.js";
import { hasCode, isRejection, type VerityError } from "../../shared/errors.js";
import type { PlainVote } from "../../shared/ssz/attestation-data.js";
import type { AttestationBytes } from "../../shared/ssz/block-bytes.js";
import type { Logger } from "../../shared/telemetry.js";
import {
  type CommitEvents,
  callListener,
  type EngineEvents,
  type EventOf,
} from "../engine/events.js";

/** The three kinds of message that peers gossip. */
export type GossipKind = "block" | "aggregate" | "attestation";

/** What each event of a `Database` carries. */
export interface ChainEvents extends CommitEvents {
  /** A block came by gossip, and is not stored yet. Nothing about it has been checked. */
  gossipBlock: BlockRef;
  /** A new aggregate or single attestation has passed its checks. The node's own are included. */
  vote: PlainVote & { readonly kind: "aggregate" | "attestation" };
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
}

/** Who delivered a block. */
export interface Sender {
  readonly peer: string | undefined;
  readonly client: string | undefined;
}

/** All events. Those that are not public lend bytes, which are valid only during the call. */
export interface NodeEvents extends ChainEvents, EngineEvents {
  /** A vote's signature has passed. It may still wait for a block, or be for an abandoned branch. */
  voteSeen: AttestationBytes;
  /** A peer delivered a block that `isInvalidBlock`. */
  blockRejected: {
    readonly ssz: Uint8Array;
    readonly error: Pick<VerityError, "code" | "message">;
    readonly sender: Sender;
  };
}

/** False if the error is this node's own, or says only that the parent is missing. */
export function isInvalidBlock(error: unknown): error is VerityError {
  if (hasCode(error, "UNKNOWN_PARENT_BLOCK")) return false;
  return isRejection(error) || hasCode(error, "UNSUPPORTED_FORK");
}

type Listener = (detail: never) => unknown;

/** Unlike Node's emitter, this carries on past a listener that throws or rejects. */
export class EventBus {
  readonly #listeners = new Map<keyof NodeEvents, Set<Listener>>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  on<Name extends keyof NodeEvents>(
    name: Name,
    listener: (detail: NodeEvents[Name]) => unknown,
  ): () => void {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /** For an event that takes work to make. */
  isHeard(name: keyof NodeEvents): boolean {
    return Boolean(this.#listeners.get(name)?.size);
  }

  emit({ name, detail }: EventOf<NodeEvents>): void {
    const listeners = this.#listeners.get(name);
    if (!listeners) return;
    for (const listener of [...listeners])
      callListener(this.#logger, name, listener, detail as never);
  }

  /** Sends `blockRejected` if the block is to blame for `error`. */
  emitIfRejected(ssz: Uint8Array, error: unknown, sender: Sender): void {
    if (isInvalidBlock(error)) this.emit({ name: "blockRejected", detail: { ssz, error, sender } });
  }
}
