import { once, setMaxListeners } from "node:events";
import type { Connection, Libp2p, StreamCloseEvent } from "@libp2p/interface";
import { multiaddr } from "@multiformats/multiaddr";
import { LRUCache } from "lru-cache";
import { ignore } from "../../shared/async.js";
import { messageOf, present } from "../../shared/errors.js";
import { pause, repeatWithBackoff } from "../../shared/net/backoff.js";
import {
  KEEP_OUT_MS,
  MAX_KEPT_OUT,
  MAX_RESPONSE_DEBT_MS,
  MAX_STRANGERS,
  STREAM_COST_BYTES,
} from "../../shared/net/limits.js";
import type { Bootnode, NetworkHost, NodeConfig } from "../../shared/net/messages.js";
import { hangUp, Peer } from "./peer.js";

/** As long as a handshake may take. */
const CROSSED_DIALS_MS = 5000;
const HIGH_S_HINT =
  "; a certificate whose signature has a high S is refused, and leanSpec's node may make one";

/** Who is connected, who is dialled and who is kept out. */
export class Peers {
  readonly #config: NodeConfig;
  readonly #host: NetworkHost;
  readonly #listed: ReadonlySet<string>;
  readonly #connected = new Map<string, Peer>();
  readonly #keptOut = new LRUCache<string, true>({ max: MAX_KEPT_OUT, ttl: KEEP_OUT_MS.stranger });
  readonly #closing = new AbortController();
  #node: Libp2p | undefined;

  constructor(config: NodeConfig, host: NetworkHost) {
    this.#config = config;
    this.#host = host;
    this.#listed = new Set(config.bootnodes.map(({ id }) => id));
    setMaxListeners(0, this.#closing.signal);
  }

  isListed(id: string): boolean {
    return this.#listed.has(id);
  }

  all(): Peer[] {
    return [...this.#connected.values()];
  }

  /** Throws if the peer has left. */
  connectedPeer(id: string): Peer {
    const peer = this.#connected.get(id);
    if (!peer) throw new Error("the peer is not connected");
    return peer;
  }

  /** Decides on a peer that has dialled this node. */
  admit(id: string): boolean {
    const strangers = this.all().filter((peer) => !this.isListed(peer.id)).length;
    const hasRoom = this.isListed(id) || this.#connected.has(id) || strangers < MAX_STRANGERS;
    if (hasRoom && !this.#keptOut.has(id)) return true;
    const message = hasRoom ? "it is kept out" : "there is no room";
    this.#host.report({ type: "failed", peer: id, direction: "inbound", result: "error", message });
    return false;
  }

  /** Disconnects a peer and keeps it out for a while. `offence` follows "it". */
  drop(id: string, offence: string): void {
    if (this.#keptOut.has(id)) return;
    const ttl = this.isListed(id) ? KEEP_OUT_MS.listed : KEEP_OUT_MS.stranger;
    this.#keptOut.set(id, true, { ttl });
    const message = `it ${offence}, and is kept out for ${ttl / 1000} s`;
    this.#host.report({ type: "dropped", peer: id, message });
    for (const connection of this.#connected.get(id)?.connections ?? []) hangUp(connection);
  }

  /** Charges a peer for work done on its behalf, and waits for as long as it is in debt. */
  async pace(peer: Peer, costBytes: number): Promise<void> {
    const debtMs = peer.responseBytes.spend(costBytes);
    if (debtMs > MAX_RESPONSE_DEBT_MS) this.drop(peer.id, "made too many requests");
    else if (debtMs > 0) await pause(debtMs, this.#closing.signal);
  }

  watch(node: Libp2p): void {
    this.#node = node;
    node.addEventListener("connection:open", ({ detail }) => this.#add(detail));
    node.addEventListener("peer:identify", ({ detail: { peerId, agentVersion = "" } }) => {
      const peer = this.#connected.get(peerId.toString());
      if (peer)
        peer.client = /^[a-z][\w-]{0,31}/.exec(agentVersion.toLowerCase())?.[0] ?? "unknown";
    });
    // Ids cost nothing to make, so a record of each would grow without end.
    node.addEventListener("peer:disconnect", ({ detail }) => void node.peerStore.delete(detail));
    node.use(async (stream, connection, next) => {
      const peer = this.connectedPeer(connection.remotePeer.toString());
      if (stream.direction === "inbound") await this.pace(peer, STREAM_COST_BYTES);
      next(stream, connection);
    });
  }

  keepDialling(): void {
    const ownId = this.#node?.peerId.toString();
    // Every node of a network is given the same list, and so finds itself in it.
    for (const bootnode of this.#config.bootnodes.filter(({ id }) => id !== ownId))
      void repeatWithBackoff(() => this.#stayConnected(bootnode), this.#closing.signal);
  }

  close(): void {
    this.#closing.abort();
    for (const peer of this.all()) peer.connections.forEach(hangUp);
  }

  /** Returns when the dial has failed or the connection has ended. */
  async #stayConnected({ id, address }: Bootnode): Promise<void> {
    if (this.#keptOut.has(id)) return;
    const { signal } = this.#closing;
    try {
      const connection =
        this.#connected.get(id)?.connections[0] ??
        (await present(this.#node, "the node").dial(multiaddr(address)));
      if (connection.status === "open") await once(connection, "close", { signal }).catch(ignore);
    } catch (error) {
      if (signal.aborted) return;
      const reason = messageOf(error);
      const isTimeout = /timed? ?out/i.test(reason);
      const hint = /certificate/i.test(reason) ? HIGH_S_HINT : "";
      this.#host.report({
        type: "failed",
        peer: id,
        direction: "outbound",
        result: isTimeout ? "timeout" : "error",
        message: `${address}: ${isTimeout ? "no answer" : reason}${hint}`,
      });
    }
  }

  #add(connection: Connection): void {
    const { direction } = connection;
    const id = connection.remotePeer.toString();
    const peer = this.#connected.get(id) ?? new Peer(id, this.#config);
    this.#connected.set(id, peer);
    // Unless both sides dialled at once, the peer has restarted, and the old connection is dead.
    const replaced = peer.connections.filter(
      (other) =>
        other.direction === direction || Date.now() - other.timeline.open > CROSSED_DIALS_MS,
    );
    peer.connections = [...peer.connections, connection];
    connection.addEventListener("close", (event) => this.#remove(peer, connection, event));
    this.#host.report({ type: "connected", peer: id, direction });
    replaced.forEach(hangUp);
  }

  #remove(peer: Peer, connection: Connection, { local, error }: StreamCloseEvent): void {
    peer.connections = peer.connections.filter((other) => other !== connection);
    const isGone = peer.connections.length === 0;
    if (isGone) this.#connected.delete(peer.id);
    const reason = local ? "local_close" : error ? "error" : "remote_close";
    const { direction } = connection;
    this.#host.report({ type: "disconnected", peer: peer.id, direction, reason, isGone });
  }
}
