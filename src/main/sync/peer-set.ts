import { requireInteger } from "../../shared/errors.js";
import type { SyncPeer } from "./range-request.js";

const MAX_PEERS = 256;

/** Peers that may join, leave and change their Status while a sync runs. At most 256. */
export class PeerSet implements Iterable<SyncPeer> {
  readonly #peers = new Map<string, SyncPeer>();

  /** Adds a peer, or replaces the one with its `id`: that is how a new Status is told. */
  set(peer: SyncPeer): void {
    if (!this.#peers.has(peer.id)) checkPeerCount(this.#peers.size + 1);
    this.#peers.set(peer.id, peer);
  }

  /** Removes a peer. A sync cancels its requests to it, and keeps the blocks that it has sent. */
  delete(id: string): void {
    this.#peers.delete(id);
  }

  /** The peers, in the order in which they joined. */
  [Symbol.iterator](): IterableIterator<SyncPeer> {
    return this.#peers.values();
  }
}

export function checkPeerCount(count: number): void {
  requireInteger("the number of peers", count, 0, MAX_PEERS);
}
