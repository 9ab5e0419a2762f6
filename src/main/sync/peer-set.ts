import { requireInteger } from "../../shared/errors.js";
import type { SyncPeer } from "./range-request.js";

const MAX_PEERS = 256;

const watchers = new WeakMap<PeerSet, Set<() => void>>();

/** Peers that may join, leave and change their Status while a sync runs. At most 256. */
export class PeerSet implements Iterable<SyncPeer> {
  readonly #peers = new Map<string, SyncPeer>();

  /** Adds a peer, or replaces the one with its `id`: that is how a new Status is told. */
  set(peer: SyncPeer): void {
    if (!this.#peers.has(peer.id)) checkPeerCount(this.#peers.size + 1);
    this.#peers.set(peer.id, peer);
    announce(this);
  }

  /** Removes a peer, and cancels the requests that a sync has open to it. */
  delete(id: string): void {
    if (this.#peers.delete(id)) announce(this);
  }

  /** The peers, in the order in which they joined. */
  [Symbol.iterator](): IterableIterator<SyncPeer> {
    return this.#peers.values();
  }
}

export function checkPeerCount(count: number): void {
  requireInteger("the number of peers", count, 0, MAX_PEERS);
}

function announce(peers: PeerSet): void {
  for (const watcher of watchers.get(peers) ?? []) watcher();
}

/** Calls `watcher` after each change, until the returned function is called. */
export function watchPeers(peers: PeerSet, watcher: () => void): () => void {
  const watching = watchers.get(peers) ?? new Set();
  watchers.set(peers, watching.add(watcher));
  return () => void watching.delete(watcher);
}
