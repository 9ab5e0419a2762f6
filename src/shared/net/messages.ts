// What the main thread and the network thread ask of each other.
import type { PROTOCOL_IDS } from "../wire/requests.js";

export type RequestKind = keyof typeof PROTOCOL_IDS;
export type MessageKind = "block" | "aggregate" | "attestation";
export type Direction = "inbound" | "outbound";

export interface Bootnode {
  readonly id: string;
  /** A multiaddr that ends in the id. */
  readonly address: string;
}

export interface NodeConfig {
  readonly secretKey: Uint8Array;
  readonly listen: string;
  readonly bootnodes: readonly Bootnode[];
  /** Whether the database checks proofs, so that anyone's data may be taken and relayed. */
  readonly verifies: boolean;
  readonly validatorCount: number;
  readonly subnets: number;
}

export interface NodeIdentity {
  readonly peerId: string;
  /** Where it listens, each with the id. */
  readonly addresses: readonly string[];
}

export type PeerEvent = { readonly peer: string } & (
  | { readonly type: "connected"; readonly direction: Direction }
  | {
      readonly type: "disconnected";
      readonly direction: Direction;
      readonly reason: "remote_close" | "local_close" | "error";
      /** The peer has no other connection. */
      readonly isGone: boolean;
    }
  | {
      readonly type: "failed";
      readonly direction: Direction;
      readonly result: "timeout" | "error";
      readonly message: string;
    }
  | { readonly type: "dropped"; readonly message: string }
);

export interface PeerSummary {
  /** The name of its software, or `unknown`. */
  readonly client: string;
  readonly inMesh: boolean;
}

/** The main thread, as the network thread sees it. */
export interface NetworkHost {
  /** Starts the answer to a peer's request, and returns its id. */
  respond(kind: RequestKind, request: Uint8Array): Promise<number>;
  /** The answer's next piece, valid until the next call for it; `undefined` after the last. */
  nextPiece(answer: number): Promise<Uint8Array | undefined>;
  closeAnswer(answer: number): Promise<void>;
  /** Returns whether the database accepted the message. */
  receive(peer: string, kind: MessageKind, ssz: Uint8Array): Promise<boolean>;
  report(event: PeerEvent): Promise<void>;
  debug(message: string): Promise<void>;
}

export interface NetworkThreadApi {
  start(config: NodeConfig, host: NetworkHost): Promise<NodeIdentity>;
  /** Sends a request to a peer, and returns the id of its response. */
  request(peer: string, kind: RequestKind, request: Uint8Array): Promise<number>;
  /** As `DirectSource.readInto`. */
  readResponse(response: number, target: Uint8Array): Promise<number>;
  closeResponse(response: number): Promise<void>;
  /** Returns how many peers it was sent to. */
  publish(kind: MessageKind, subnet: number, ssz: Uint8Array): Promise<number>;
  drop(peer: string, offence: string): Promise<void>;
  peers(): Promise<PeerSummary[]>;
  stop(): Promise<void>;
}
