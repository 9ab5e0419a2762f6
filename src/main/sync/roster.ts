import { present } from "../../shared/errors.js";
import type { Standing } from "./machine/standing.js";
import type { SyncMachine } from "./machine/sync-machine.js";
import { checkPeerCount, type PeerSet } from "./peer-set.js";
import type { SyncPeer } from "./range-request.js";

/** Keeps the machine told of the caller's peers. */
export class Roster {
  readonly #machine: SyncMachine;
  /** An array may repeat an id, so there a peer is known by its place. */
  readonly #entries: () => [string | number, SyncPeer][];
  readonly #standings = new Map<string | number, Standing>();
  readonly #peers = new WeakMap<Standing, SyncPeer>();

  constructor(machine: SyncMachine, peers: readonly SyncPeer[] | PeerSet) {
    const first = [...peers];
    checkPeerCount(first.length);
    this.#machine = machine;
    this.#entries = Array.isArray(peers)
      ? () => [...first.entries()]
      : () => [...peers].map((peer) => [peer.id, peer]);
  }

  refresh(): void {
    const current = new Map(this.#entries());
    for (const [key, standing] of this.#standings) {
      if (current.has(key)) continue;
      this.#standings.delete(key);
      this.#machine.leave(standing);
    }
    for (const [key, peer] of current) {
      const standing = this.#standings.get(key) ?? this.#machine.join(peer.id, peer.status);
      this.#machine.update(standing, peer.status);
      this.#standings.set(key, standing);
      this.#peers.set(standing, peer);
    }
  }

  peerOf(standing: Standing): SyncPeer {
    return present(this.#peers.get(standing), "the peer");
  }
}
