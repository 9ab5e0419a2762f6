import type { ProxyMarked, Remote } from "comlink";
import type { BlockRef } from "../bytes.js";
import type { PROTOCOL_IDS } from "../wire/requests.js";

/** A peer that is connected or listed. What is not known of it is `null`. */
export interface PeerInfo {
  /** Its libp2p identity. */
  readonly id: string;
  /** The multiaddr of its connection, or else the first that it is listed at. */
  readonly address: string | null;
  /** Which side dialled. It is `null` while there is no connection. */
  readonly direction: "inbound" | "outbound" | null;
  /** The name of its software, or `unknown`. */
  readonly client: string;
  /** Whether it is a bootnode. */
  readonly listed: boolean;
  /** By its last Status. */
  readonly head: BlockRef | null;
  /** By its last Status. */
  readonly finalized: BlockRef | null;
  /** The value of its `PeerScore`. */
  readonly score: number;
  /** What last went wrong with it, for people. */
  readonly lastFault: string | null;
}

/** How other nodes name a node in their lists of bootnodes. */
export interface NodeEntry {
  /** The node's libp2p identity. */
  readonly peerId: string;
  /** Its entry for a `nodes.yaml`, which every client reads. Present if an address was given. */
  readonly enr?: string;
  /** The same as a multiaddr. */
  readonly multiaddr?: string;
}

// What the main thread and the network thread ask of each other.
export type RequestKind = keyof typeof PROTOCOL_IDS;
export type MessageKind = "block" | "aggregate" | "attestation";
export type Direction = "inbound" | "outbound";
type CloseReason = "remote_close" | "local_close" | "error";

export interface NodeConfig {
  readonly secretKey: Uint8Array;
  readonly listen: string;
  /** Whether the database checks proofs, so that anyone's data may be taken. */
  readonly verifies: boolean;
  readonly validatorCount: number;
  readonly slotMs: number;
  readonly subnets: number;
}

/** What changes while a node runs. A restarted thread is given the latest. */
export interface NodeSettings {
  listed: string[];
  offersRanges: boolean;
}

export interface NodeIdentity {
  readonly peerId: string;
  /** Where it listens, each with the id. */
  readonly addresses: readonly string[];
}

/** What the node does with all that the network thread reports. */
export interface NetworkListener {
  /** Returns whether a peer that has dialled this node may stay. */
  admit(peer: string): boolean;
  connected(peer: string, direction: Direction, address: string): void;
  identified(peer: string, client: string): void;
  /** With `isGone`, the peer has no other connection. */
  disconnected(peer: string, direction: Direction, reason: CloseReason, isGone: boolean): void;
  /** The thread has hung up on it. `offence` follows "it". */
  offended(peer: string, offence: string): void;
  /** Returns whether the database accepted the message. */
  receive(peer: string, kind: MessageKind, ssz: Uint8Array): Promise<boolean>;
}

export interface GossipMessage {
  /** The network thread chooses it. */
  readonly number: number;
  readonly peer: string;
  readonly kind: MessageKind;
  readonly ssz: Uint8Array;
}

export interface Verdict {
  readonly number: number;
  readonly isAccepted: boolean;
}

/** The main thread, as the network thread calls it. */
export interface NetworkHost extends Omit<NetworkListener, "receive">, ProxyMarked {
  /** Each message gets its verdict through `report`, so that a slow one holds up no other. */
  validate(messages: readonly GossipMessage[]): void;
  /** Starts the answer to a peer's request. The caller chooses its number. */
  respond(answer: number, kind: RequestKind, request: Uint8Array): void;
  /** The answer's next piece, valid until the next call for it; `undefined` after the last. */
  nextPiece(answer: number): Promise<Uint8Array | undefined>;
  closeAnswer(answer: number): Promise<void>;
  debug(message: string): void;
}

export interface NetworkThreadApi {
  start(
    config: NodeConfig,
    settings: NodeSettings,
    host: Remote<NetworkHost>,
  ): Promise<NodeIdentity>;
  /** Sends a request to a peer. The caller chooses its response's number, and a read tells of any failure. */
  request(response: number, peer: string, kind: RequestKind, request: Uint8Array): Promise<void>;
  /** As `DirectSource.readInto`. */
  readResponse(response: number, target: Uint8Array): Promise<number>;
  closeResponse(response: number): Promise<void>;
  /** Returns how many peers it was sent to. */
  publish(kind: MessageKind, subnet: number, ssz: Uint8Array): Promise<number>;
  report(verdicts: readonly Verdict[]): Promise<void>;
  /** Sends a block to the mesh, also if it was seen there before. */
  forward(block: Uint8Array): Promise<void>;
  setListed(peers: string[]): Promise<void>;
  offerRanges(offersRanges: boolean): Promise<void>;
  /** `address` has an IP and a peer id. */
  dial(address: string): Promise<void>;
  hangUp(peer: string): Promise<void>;
  meshPeers(): Promise<string[]>;
  stop(): Promise<void>;
}
