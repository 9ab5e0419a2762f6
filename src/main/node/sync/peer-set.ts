import { requireInteger } from "../../../shared/errors.js";
import type { PeerStatus } from "../../../shared/wire/requests.js";
import { PeerScore } from "./peer-score.js";

/** A source of blocks. */
export interface SyncPeer {
  /** Names the peer in reports. */
  readonly id: string;
  /** The name of its software, for the log of rejected blocks. */
  readonly client?: string;
  /** What it said in the handshake. To tell a running sync of a new one, use `PeerSet.set`. */
  readonly status: PeerStatus;
  /** Where a sync records how the peer serves. Without one, it starts at 0. */
  readonly score?: PeerScore;
  /**
   * Sends the bytes of a BlocksByRange request. `signal` aborts when the answer is no longer wanted.
   * An answer that is also a `DirectSource` is read as one.
   */
  requestRange(
    request: Uint8Array,
    signal: AbortSignal,
  ): AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>;
  /** The same for BlocksByRoot. With it, a block that the peer's ranges lack can still be fetched. */
  readonly requestRoots?: SyncPeer["requestRange"];
}

export const MAX_PEERS = 256;

/** Peers that may join, leave and change their Status while a sync runs. At most 256. */
export class PeerSet implements Iterable<SyncPeer> {
  readonly #entries = new Map<string, { peer: SyncPeer; score: PeerScore }>();
  readonly #listeners = new Set<() => void>();

  /** Adds a peer, or replaces the one with its `id`: that is how a new Status is told. */
  set(peer: SyncPeer): void {
    const known = this.scoreOf(peer.id);
    if (!known) requireInteger("the number of peers", this.#entries.size + 1, 0, MAX_PEERS);
    this.#entries.set(peer.id, { peer, score: peer.score ?? known ?? new PeerScore() });
    for (const listener of this.#listeners) listener();
  }

  /** Removes a peer. A sync cancels its requests to it, and keeps the blocks that it has sent. */
  delete(id: string): void {
    if (this.#entries.delete(id)) for (const listener of this.#listeners) listener();
  }

  /**
   * Adds a listener, and returns the function that removes it.
   *
   * @internal
   */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** A peer's score, which lasts from one sync to the next for as long as the peer is in the set. */
  scoreOf(id: string): PeerScore | undefined {
    return this.#entries.get(id)?.score;
  }

  /** The peers, in the order in which they joined. */
  *[Symbol.iterator](): IterableIterator<SyncPeer> {
    for (const { peer } of this.#entries.values()) yield peer;
  }
}
