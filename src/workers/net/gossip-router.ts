import {
  type GossipSub,
  type GossipSubComponents,
  gossipsub,
  StrictNoSign,
  type TopicValidatorResult,
} from "@libp2p/gossipsub";
import type { RPC } from "@libp2p/gossipsub/message";
import type { Connection, PeerId } from "@libp2p/interface";
import { GOSSIP_OUTBOX_BYTES, KIB, MAX_PACKED_GOSSIP_BYTES } from "../../shared/net/limits.js";
import { messageId } from "./gossip-messages.js";

/** Gossipsub with the members that its declared type leaves out. It is pinned exactly for them. */
export interface Router extends GossipSub {
  allowedTopics: Set<string> | null;
  /** By peer. A stream that ends is removed, and not opened again. */
  readonly streamsOutbound: ReadonlyMap<string, unknown>;
  getMeshPeers(topic: string): string[];
  reportMessageValidationResult(id: string, source: string, result: TopicValidatorResult): void;
  forwardMessage(id: string, message: RPC.Message): void;
  msgIdToStrFn(id: Uint8Array): string;
  onPeerConnected(peer: PeerId, connection: Connection): void;
  onPeerDisconnected(peer: PeerId): void;
  /** Reads a peer's stream to its end, with the three below. */
  pipePeerReadStream(
    peer: PeerId,
    frames: AsyncIterable<{ subarray(): Uint8Array }>,
  ): Promise<void>;
  decodeRpc(frame: Uint8Array): RPC;
  handleReceivedRpc(peer: PeerId, rpc: RPC): Promise<void>;
  handleReceivedMessage(peer: PeerId, message: RPC.Message): Promise<void>;
}

/** Gossipsub as the Lean network runs it. */
export function createRouter(
  slotMs: number,
  isListed: (peer: string) => boolean,
): (components: GossipSubComponents) => Router {
  return gossipsub({
    globalSignaturePolicy: StrictNoSign,
    msgIdFn: messageId,
    D: 8,
    Dlo: 6,
    Dhi: 12,
    Dlazy: 6,
    heartbeatInterval: 700,
    fanoutTTL: 60_000,
    mcacheLength: 6,
    mcacheGossip: 3,
    // Six slots, but peers offer a message for some heartbeats however short a slot is.
    seenTTL: Math.max(6 * slotMs, 24_000),
    asyncValidation: true,
    fallbackToFloodsub: false,
    tagMeshPeers: false,
    allowPublishToZeroTopicPeers: true,
    ignoreDuplicatePublishError: true,
    // With room for the topic and the control messages that share its frame.
    maxInboundDataLength: MAX_PACKED_GOSSIP_BYTES + KIB,
    maxOutboundBufferSize: GOSSIP_OUTBOX_BYTES,
    scoreParams: {
      // A full mesh drops unlisted peers first.
      appSpecificScore: (peer) => (isListed(peer) ? 1 : 0),
      // A devnet runs all its nodes on one address.
      IPColocationFactorWeight: 0,
      retainScore: 60_000,
    },
  }) as (components: GossipSubComponents) => Router;
}
