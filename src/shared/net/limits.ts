// Every bound of the network. docs/network.md states them.

import { exponentialBackoff } from "../async/retry.js";
import type { Rate } from "../async/token-bucket.js";
import { MIB } from "../constants.js";
import type { NodeConfig } from "./messages.js";

export const KIB = 1024;

export const MAX_BOOTNODES = 128;
/** Peers that were not listed. They never take the place of one that was. */
export const MAX_STRANGERS = 64;
/** New connections from one IP address, which all the nodes of a devnet may share. */
export const CONNECTIONS_PER_SECOND = 20;
/** The streams that a peer may have open on one connection. */
export const MAX_STREAMS = 32;

/** What QUIC lets a peer send before it is read. Over 100 ms of round trip, that is 20 MB/s. */
export const QUIC_WINDOWS = { maxStreamData: 2 * MIB, maxConnectionData: 12 * MIB };
/** What is read from a stream that has no consumer yet. */
export const STREAM_BUFFER_BYTES = MIB;

/** The largest honest request, for 1,024 roots, takes 33 KiB. */
export const MAX_REQUEST_BYTES = 64 * KIB;
/** A response starts only while fewer than this are in progress, so others always have room. */
export const RESPONSE_LIMITS = {
  perPeer: 8,
  listed: { first: 32, further: 28 },
  stranger: { first: 24, further: 12 },
};
/** A peer that takes so long over 1 MiB loses its connection. A peer that is not listed gets less time while others wait. */
export const STALLED_RESPONSE_MS = { usual: 20_000, whileOthersWait: 2000 };
/** The bytes that one peer is sent. Past them it waits, and a range of 1,024 blocks still fits a second. */
export const RESPONSE_RATE: Rate = { burst: 512 * MIB, perSecond: 512 * MIB };
/** What other work counts as: 256 streams a second use up the rate, and 1,024 roots cost 16 MiB. */
export const COST_BYTES = { stream: 2 * MIB, requestByte: 512, leastPiece: 256 * KIB };
/** A peer whose requests would have to wait this long is flooding, and is dropped. */
export const MAX_RESPONSE_DEBT_MS = 2000;
export const MALFORMED_REQUEST_RATE: Rate = { burst: 8, perSecond: 1 };

export const MAX_PACKED_GOSSIP_BYTES = 12_234_442;
/** For each kind of gossip, on its way to the database or being checked there. */
export const GOSSIP_QUEUE_BYTES = 16 * MIB;
/** The gossip that may wait to be sent to one peer. */
export const GOSSIP_OUTBOX_BYTES = 16 * MIB;

/** An honest peer relays a vote for each validator in a slot, and a few other messages. */
export function gossipMessageRate({ validatorCount, slotMs }: NodeConfig): Rate {
  const perSlot = 256 + 2 * validatorCount;
  return { burst: 4 * perSlot, perSecond: (1000 * perSlot) / slotMs };
}

/** Room in each slot for a few blocks, each subnet's aggregates and every validator's vote. */
export function gossipByteRate({ validatorCount, subnets, slotMs }: NodeConfig): Rate {
  const perSlot = 4 * MIB + subnets * 512 * KIB + validatorCount * 4 * KIB;
  return { burst: 64 * MIB, perSecond: (1000 * perSlot) / slotMs };
}

/** Peers that have left, and whose scores are kept. */
export const MAX_REMEMBERED_PEERS = 4096;
/** The backoff before a bootnode is redialled, a gossip stream reopened, or a dead network thread restarted. */
export const RESTART = { backoff: exponentialBackoff(500, 12_000), healthyAfterMs: 12_000 };

/** How long a vote may wait for others to cross to the main thread with, and its verdict to cross back. */
export const VOTE_BATCH_MS = { messages: 10, verdicts: 2 };
