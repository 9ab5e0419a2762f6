import type { Connection } from "@libp2p/interface";
import { Allowance } from "../../shared/net/allowance.js";
import { gossipByteRate, gossipMessageRate, REQUEST_RATE } from "../../shared/net/limits.js";
import type { NodeConfig } from "../../shared/net/messages.js";

/** A connected peer, and what it may still ask of this node. */
export class Peer {
  readonly id: string;
  /** Oldest first, and at most one in each direction. */
  connections: Connection[] = [];
  client = "unknown";
  openRequests = 0;
  /** Since its last whole frame of gossip. */
  gossipReads = 0;
  readonly requests = new Allowance(REQUEST_RATE);
  readonly gossipBytes: Allowance;
  readonly gossipMessages: Allowance;
  /** This node asks at half the rate that it allows, so that it never passes for a flood. */
  readonly ownRequests = new Allowance({
    burst: REQUEST_RATE.burst / 2,
    perSecond: REQUEST_RATE.perSecond / 2,
  });

  constructor(id: string, { validatorCount, subnets }: NodeConfig) {
    this.id = id;
    this.gossipBytes = new Allowance(gossipByteRate(validatorCount, subnets));
    this.gossipMessages = new Allowance(gossipMessageRate(validatorCount));
  }
}

export function hangUp(connection: Connection): void {
  connection.abort(new Error("this node closed the connection"));
}
