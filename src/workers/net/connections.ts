import { setTimeout as sleep } from "node:timers/promises";
import type { Connection, Libp2p } from "@libp2p/interface";
import type { Remote } from "comlink";
import { TokenBucket } from "../../shared/async/token-bucket.js";
import * as limits from "../../shared/net/limits.js";
import type { NetworkHost, NodeConfig } from "../../shared/net/messages.js";

/** A peer's connections, and how much it may still send and ask on them. The main thread has its record. */
export interface ConnectedPeer {
  readonly id: string;
  /** Oldest first, and at most one in each direction. */
  connections: Connection[];
  readonly rateLimits: Record<
    "responseBytes" | "malformedRequests" | "gossipBytes" | "gossipMessages",
    TokenBucket
  >;
  /** The reads from its gossip stream since the last whole frame. */
  gossipReads: number;
  /** The tries in a row to open a gossip stream to it, and when the next may be. */
  readonly gossipReopening: { count: number; dueMs: number };
}

/** Two connections that open within this time are taken for simultaneous dials. */
const CROSSED_DIALS_MS = 5000;

export function hangUp(connection: Connection): void {
  connection.abort(new Error("this node closed the connection"));
}

export class Connections {
  listed: ReadonlySet<string> = new Set();
  readonly config: NodeConfig;
  readonly host: Remote<NetworkHost>;
  readonly #connected = new Map<string, ConnectedPeer>();

  constructor(config: NodeConfig, host: Remote<NetworkHost>) {
    this.config = config;
    this.host = host;
  }

  find(id: string): ConnectedPeer | undefined {
    return this.#connected.get(id);
  }

  /** Throws if the peer has left. */
  of(id: string): ConnectedPeer {
    const peer = this.find(id);
    if (!peer) throw new Error("the peer is not connected");
    return peer;
  }

  hangUp(id: string): void {
    this.#connected.get(id)?.connections.forEach(hangUp);
  }

  /** Disconnects a peer, and tells the main thread why. `offence` follows "it". */
  drop({ id, connections }: ConnectedPeer, offence: string): void {
    if (connections.every(({ status }) => status !== "open")) return;
    this.host.offended(id, offence);
    connections.forEach(hangUp);
  }

  /** Charges a peer for work done on its behalf, and waits for as long as it is in debt. */
  async throttle(peer: ConnectedPeer, costBytes: number): Promise<void> {
    const debtMs = peer.rateLimits.responseBytes.spend(costBytes);
    if (debtMs > limits.MAX_RESPONSE_DEBT_MS) this.drop(peer, "made too many requests");
    else if (debtMs > 0) await sleep(debtMs);
  }

  watch(node: Libp2p): void {
    node.addEventListener("connection:open", ({ detail }) => this.#add(detail));
    node.addEventListener("peer:identify", ({ detail: { peerId, agentVersion = "" } }) => {
      const [client] = /^[a-z][\w-]{0,31}/.exec(agentVersion.toLowerCase()) ?? [];
      if (client) this.host.identified(peerId.toString(), client);
    });
    // Anyone can make new peer ids, so the records must be bounded.
    node.addEventListener("peer:disconnect", ({ detail }) => void node.peerStore.delete(detail));
    node.use(async (stream, connection, next) => {
      const peer = this.of(connection.remotePeer.toString());
      if (stream.direction === "inbound") await this.throttle(peer, limits.COST_BYTES.stream);
      next(stream, connection);
    });
  }

  close(): void {
    for (const id of this.#connected.keys()) this.hangUp(id);
  }

  #add(connection: Connection): void {
    const { direction, remotePeer, remoteAddr } = connection;
    const id = remotePeer.toString();
    const rateLimits = {
      responseBytes: new TokenBucket(limits.RESPONSE_RATE),
      malformedRequests: new TokenBucket(limits.MALFORMED_REQUEST_RATE),
      gossipBytes: new TokenBucket(limits.gossipByteRate(this.config)),
      gossipMessages: new TokenBucket(limits.gossipMessageRate(this.config)),
    };
    const peer = this.#connected.get(id) ?? {
      id,
      connections: [],
      rateLimits,
      gossipReads: 0,
      gossipReopening: { count: 0, dueMs: 0 },
    };
    this.#connected.set(id, peer);
    // Unless both sides dialled at once, the peer has restarted, and the old connection is dead.
    const replaced = peer.connections.filter(
      (old) => old.direction === direction || Date.now() - old.timeline.open > CROSSED_DIALS_MS,
    );
    peer.connections = [...peer.connections, connection];
    connection.addEventListener("close", ({ local, error }) => {
      peer.connections = peer.connections.filter((other) => other !== connection);
      const isGone = peer.connections.length === 0 && this.#connected.delete(id);
      const reason = local ? "local_close" : error ? "error" : "remote_close";
      this.host.disconnected(id, direction, reason, isGone);
    });
    this.host.connected(id, direction, remoteAddr.toString());
    replaced.forEach(hangUp);
  }
}
