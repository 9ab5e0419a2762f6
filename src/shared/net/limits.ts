// Every bound of the network. docs/network.md states them.
import { MIB } from "../constants.js";
import type { Rate } from "./allowance.js";

export const KIB = 1024;

export const MAX_BOOTNODES = 128;
/** Peers that were not listed. They never take the place of one that was. */
export const MAX_STRANGERS = 64;
/** From one IP address, which on a devnet is that of every node. */
export const CONNECTIONS_PER_SECOND = 20;
/** Open at once on a connection, of those that the peer opens. */
export const MAX_STREAMS = 32;

/** What QUIC lets a peer send before it is read. Over 100 ms of round trip, that is 20 MB/s. */
export const STREAM_WINDOW_BYTES = 2 * MIB;
export const CONNECTION_WINDOW_BYTES = 12 * MIB;
/** What is read from a stream ahead of its consumer. */
export const STREAM_BUFFER_BYTES = MIB;

/** The largest honest request, for 1,024 roots, takes 33 KiB. */
export const MAX_REQUEST_BYTES = 64 * KIB;
export const MAX_OPEN_REQUESTS = 8;
/** Of a peer's streams, whatever their protocol. */
export const REQUEST_RATE: Rate = { burst: 256, perSecond: 32 };
/** A malformed request counts as this many. */
export const INVALID_REQUEST_COST = 32;

export const MAX_PACKED_GOSSIP_BYTES = 12_234_442;
/** For each kind of gossip, on its way to the database or being checked there. */
export const GOSSIP_QUEUE_BYTES = 16 * MIB;
/** Waiting to be sent to one peer. */
export const GOSSIP_OUTBOX_BYTES = 16 * MIB;

/** An honest peer relays a vote for each validator in a slot of 4 s, and a few other messages. */
export function gossipMessageRate(validators: number): Rate {
  const perSlot = 256 + 2 * validators;
  return { burst: 4 * perSlot, perSecond: perSlot / 4 };
}

/** Room in each slot for a few blocks, each subnet's aggregates and every validator's vote. */
export function gossipByteRate(validators: number, subnets: number): Rate {
  const perSlot = 4 * MIB + subnets * 512 * KIB + validators * 4 * KIB;
  return { burst: 64 * MIB, perSecond: perSlot / 4 };
}

/** A listed peer is forgiven sooner, since the node may have no other. */
export const KEEP_OUT_MS = { listed: 60_000, stranger: 600_000 };
export const MAX_KEPT_OUT = 4096;
/** Before a redial, or a restart of the thread. It doubles with each failure. */
export const BACKOFF_MS = { first: 500, longest: 12_000 };
