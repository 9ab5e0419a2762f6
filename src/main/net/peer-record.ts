import { PeerScore, type PeerStatus, type Root, type SignatureScheme } from "../../index.js";
import type { Direction, MessageKind, PeerInfo } from "../../shared/net/messages.js";
import type { Conflict } from "./finality-conflict.js";

interface Connection {
  readonly address: string;
  readonly direction: Direction;
  readonly atMs: number;
  /** When the peer may be asked for its Status again. It is infinite while a request is open. */
  nextAskMs: number;
}

/** All that this node knows of a peer. It outlives connections, syncs and the network thread. */
export class PeerRecord {
  readonly id: string;
  readonly score = new PeerScore();
  /** The multiaddrs that it is listed at. */
  addresses: string[] = [];
  client = "unknown";
  connection: Connection | undefined;
  /** The dials since its last stable connection, and when the next is due. None is due during a dial. */
  redial = { count: 0, dueMs: 0 };
  /** Why it cannot be reached, or sends no Status. */
  lastError: string | undefined;
  /** Signs of a node key used twice: the previous address, and the connections closed early. */
  readonly churn = { lastAddress: "", earlyCloses: 0 };
  status: PeerStatus | undefined;
  /** When its head last changed, or a block that it sent was accepted. */
  deliveredMs = 0;
  /** When invalid gossip last cost it points. */
  invalidAtMs = 0;
  openFetches = 0;
  /** The last head that it reported of those that are stored here. */
  storedHead: Root | undefined;
  conflict: Conflict | undefined;
  /** The signature scheme of the last attestation that it delivered. A Status has none. */
  voteScheme: SignatureScheme | undefined;

  constructor(id: string) {
    this.id = id;
  }

  get isListed(): boolean {
    return this.addresses.length > 0;
  }

  get info(): PeerInfo {
    const { id, connection, client, status, score, lastError } = this;
    const fault = score.lastFault && `${score.lastFault.code}: ${score.lastFault.message}`;
    return {
      id,
      address: connection?.address ?? this.addresses[0] ?? null,
      direction: connection?.direction ?? null,
      client,
      listed: this.isListed,
      head: status?.head ?? null,
      finalized: status?.finalized ?? null,
      score: Math.round(score.value * 10) / 10 || 0,
      lastFault: lastError ?? fault ?? null,
    };
  }
}

/** What a peer has delivered, though it may not be its author. */
export type Message = Readonly<{ peer: PeerRecord; kind: MessageKind; ssz: Uint8Array }>;
