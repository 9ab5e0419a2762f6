import type { Connection } from "@libp2p/interface";
import pLimit from "p-limit";
import { Allowance } from "../../shared/net/allowance.js";
import {
  gossipByteRate,
  gossipMessageRate,
  MALFORMED_REQUEST_RATE,
  MAX_OPEN_REQUESTS,
  RESPONSE_RATE,
} from "../../shared/net/limits.js";
import type { NodeConfig } from "../../shared/net/messages.js";

/** A connected peer, and what it may still ask of this node. */
export class Peer {
  readonly id: string;
  /** Oldest first, and at most one in each direction. */
  connections: Connection[] = [];
  client = "unknown";
  readonly openRequests = pLimit(MAX_OPEN_REQUESTS);
  /** Since its last whole frame of gossip. */
  gossipReads = 0;
  readonly responseBytes = new Allowance(RESPONSE_RATE);
  readonly malformedRequests = new Allowance(MALFORMED_REQUEST_RATE);
  readonly gossipBytes: Allowance;
  readonly gossipMessages: Allowance;

  constructor(id: string, { validatorCount, subnets }: NodeConfig) {
    this.id = id;
    this.gossipBytes = new Allowance(gossipByteRate(validatorCount, subnets));
    this.gossipMessages = new Allowance(gossipMessageRate(validatorCount));
  }
}

export function hangUp(connection: Connection): void {
  connection.abort(new Error("this node closed the connection"));
}
