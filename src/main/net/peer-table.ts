import { LRUCache } from "lru-cache";
import {
  type Database,
  type PeerFault,
  PeerSet,
  type PeerStatus,
  type SyncPeer,
} from "../../index.js";
import { TokenBucket } from "../../shared/async/token-bucket.js";
import { MAX_REMEMBERED_PEERS, MAX_STRANGERS } from "../../shared/net/limits.js";
import type { Direction } from "../../shared/net/messages.js";
import type { Bootnode } from "./addresses.js";
import type { NetworkMetrics } from "./metrics.js";
import type { NetworkThread } from "./network-thread.js";
import { PeerRecord } from "./peer-record.js";

type Fault = Pick<PeerFault, "code" | "message">;

/** The penalty for invalid gossip, charged once per interval so that only a long flood bans. */
const INVALID_GOSSIP = { points: 0.25, everyMs: 25 };
/** For so long after a listed peer has delivered a block or a new head, invalid gossip costs it nothing. */
const DELIVERS_SLOTS = 8;
/** Two nodes with one key displace each other at a peer each time that one redials. */
const EARLY_CLOSE = { ms: 15_000, count: 3 };

/** The record of each peer: who is listed, connected, trusted and banned. */
export class PeerTable {
  /** The trusted peers that have sent a Status which fits this node's checkpoint. */
  readonly forSync = new PeerSet();
  readonly #db: Database;
  readonly #thread: NetworkThread;
  readonly #metrics: NetworkMetrics;
  readonly #current = new Map<string, PeerRecord>();
  readonly #departed = new LRUCache<string, PeerRecord>({ max: MAX_REMEMBERED_PEERS });
  readonly #warnings = new TokenBucket({ burst: 4, perSecond: 1 / 60 });

  constructor(db: Database, thread: NetworkThread, metrics: NetworkMetrics) {
    this.#db = db;
    this.#thread = thread;
    this.#metrics = metrics;
  }

  /** The peers that are listed or connected. */
  get all(): PeerRecord[] {
    return [...this.#current.values()];
  }

  get listed(): PeerRecord[] {
    return this.all.filter(({ isListed }) => isListed);
  }

  get connected(): PeerRecord[] {
    return this.all.filter(({ connection }) => connection);
  }

  /** The connected peers whose blocks and votes this node takes. */
  get trusted(): PeerRecord[] {
    return this.connected.filter(({ isListed }) => isListed || this.#db.verifies);
  }

  get(id: string): PeerRecord {
    return this.#current.get(id) ?? this.#departed.get(id) ?? new PeerRecord(id);
  }

  /** Changes a peer's record, and with it what a sync sees of the peer. */
  update(peer: PeerRecord, changes?: Partial<PeerRecord>): void {
    const { id, status, score, conflict } = Object.assign(peer, changes);
    if (peer.connection || peer.isListed) this.#current.set(id, peer);
    else if (this.#current.delete(id)) this.#departed.set(id, peer);
    // Finality can move sideways, so a branch that parts from ours above the checkpoint may yet win.
    if (!status || conflict?.isAtCheckpoint || !this.trusted.includes(peer))
      this.forSync.delete(id);
    else this.forSync.set({ ...this.sourceOf(peer, status), score });
  }

  /** The peer as the database asks it for blocks. */
  sourceOf({ id, client }: PeerRecord, status: PeerStatus): SyncPeer {
    const requestRange = this.#thread.request.bind(this.#thread, id, "blocksByRange");
    const requestRoots = this.#thread.request.bind(this.#thread, id, "blocksByRoot");
    return { id, client, status, requestRange, requestRoots };
  }

  /** A peer that loses an address is disconnected, since it has left or moved. */
  list(bootnodes: readonly Bootnode[]): void {
    for (const id of new Set([...this.all, ...bootnodes].map((peer) => peer.id))) {
      const peer = this.get(id);
      const addresses = bootnodes.filter((it) => it.id === id).map(({ address }) => address);
      const hasMoved = peer.addresses.some((address) => !addresses.includes(address));
      if (hasMoved) this.#thread.notify((api) => api.hangUp(id));
      this.update(peer, { addresses, redial: { count: 0, dueMs: 0 } });
    }
    this.#thread.setListed(bootnodes.map(({ id }) => id));
  }

  admits({ id, isListed, score }: PeerRecord): boolean {
    const strangers = this.connected.filter((peer) => !peer.isListed && peer.id !== id);
    return !score.isBanned && (isListed || strangers.length < MAX_STRANGERS);
  }

  connect(peer: PeerRecord, direction: Direction, address: string): void {
    const { id, connection: old, churn } = peer;
    const isReplacing =
      old?.direction === "inbound" && direction === "inbound" && old.address !== address;
    if (isReplacing && churn.lastAddress === address)
      this.#warn(`two nodes use the same node key: ${id} dials from ${old.address} and ${address}`);
    if (isReplacing) churn.lastAddress = old.address;

    // Concurrent handshakes may all have been admitted, so the peer limit is checked again.
    if (!this.admits(peer)) this.#thread.notify((api) => api.hangUp(id));
    const connection = { address, direction, atMs: performance.now(), nextAskMs: 0 };
    this.update(peer, { connection, lastError: undefined });
  }

  disconnect(peer: PeerRecord, isByPeer = false): void {
    const { id, churn, connection } = peer;
    const isEarly = performance.now() - (connection?.atMs ?? 0) < EARLY_CLOSE.ms;
    if (!isEarly) peer.redial.count = 0;
    churn.earlyCloses = isEarly && isByPeer ? churn.earlyCloses + 1 : 0;
    if (isByPeer) peer.lastError = `${id} closed the connection or went silent`;
    if (peer.isListed && churn.earlyCloses >= EARLY_CLOSE.count) {
      peer.lastError = `${id} keeps closing the connection, as it would if another node used this node key`;
      this.#warn(peer.lastError);
    }
    peer.connection = peer.status = peer.storedHead = peer.conflict = undefined;
    this.update(peer);
  }

  /** Disconnects a peer. It is kept out for as long as its score bans it. `offence` follows "it". */
  drop(peer: PeerRecord, offence: string): void {
    peer.lastError = `${peer.id} was dropped: it ${offence}`;
    this.#db.logger.warn(`dropped peer ${peer.id}: it ${offence}`);
    this.#metrics.dropped.inc();
    this.#thread.notify((api) => api.hangUp(peer.id));
  }

  /** Drops a peer that broke a limit or the protocol. Unless it is listed, it is banned too. */
  punish(peer: PeerRecord, offence: string): void {
    const fault: Fault = { code: "LIMIT_EXCEEDED", message: `it ${offence}` };
    if (peer.isListed) peer.score.penalize(10, fault);
    else peer.score.ban(fault);
    this.drop(peer, offence);
  }

  /** Other clients forward gossip before they check it, so its sender is seldom its author. */
  countInvalid(peer: PeerRecord, kind: string, { code, message = "" }: Partial<Fault>): void {
    const { score } = peer;
    const nowMs = performance.now();
    this.#metrics.invalid.inc({ kind });
    if (!code || nowMs - peer.invalidAtMs < INVALID_GOSSIP.everyMs || score.isBanned) return;
    const delivers = peer.isListed && nowMs - peer.deliveredMs < DELIVERS_SLOTS * this.#db.slotMs;
    const fault = { code, message: `it passed on an invalid ${kind}: ${message}` };
    peer.invalidAtMs = nowMs;
    score.penalize(delivers ? 0 : INVALID_GOSSIP.points, fault, Number.NEGATIVE_INFINITY);
    if (!score.isBanned) return;
    if (!peer.isListed) score.ban(fault);
    this.drop(peer, `kept sending invalid gossip (${code}: ${message})`);
  }

  #warn(message: string): void {
    if (this.#warnings.take(1)) this.#db.logger.warn(message);
  }
}
