import { type GossipsubMessage, TopicValidatorResult } from "@libp2p/gossipsub";
import type { RPC } from "@libp2p/gossipsub/message";
import type { Connection, PeerId, Stream } from "@libp2p/interface";
import { messageOf, present } from "../../shared/errors.js";
import { GOSSIP_QUEUE_BYTES, KIB, RESTART } from "../../shared/net/limits.js";
import type { MessageKind } from "../../shared/net/messages.js";
import { encodeGossip } from "../../shared/wire/snappy.js";
import type { ConnectedPeer, Connections } from "./connections.js";
import { messageId, topicOf, unpack } from "./gossip-messages.js";
import type { Router } from "./gossip-router.js";
import type { Node } from "./libp2p-node.js";
import { Validations } from "./validations.js";

/** A tiny message counts as this many bytes, so that the limits on bytes also limit the count. */
const LEAST_FRAME_BYTES = KIB;
const LEAST_QUEUED_BYTES = 4 * KIB;
/** Each is kept until its frame is whole. The largest frame takes some 10,000 packets. */
const MAX_READS_PER_FRAME = 16_384;
/** How the length prefix of a frame is refused. Any other error is the stream's end. */
const FRAMING_ERROR = /^Invalid(Data|Message)Length/;

/** Passed in, since importing it would load QUIC. */
type GatherReads = (stream: Stream, isUrgent: () => boolean) => void;

const EMPTY_FRAME = Uint8Array.of(0);
const PROBE_MS = 250;

/** A reset reads as a clean end, and shows only when a write fails. Empty frames find out before a message is lost. */
function probeOnceEnded(stream: Stream): void {
  stream.addEventListener("remoteCloseWrite", () => {
    const timer = setInterval(() => {
      if (stream.status !== "open" || stream.writeStatus !== "writable") clearInterval(timer);
      else if (stream.writeBufferLength === 0) stream.send(EMPTY_FRAME);
    }, PROBE_MS);
  });
}

/** Filters peers' gossip, has the database validate it, and forwards what that accepts. */
export class GossipService {
  readonly validations: Validations;
  readonly #router: Router;
  readonly #peers: Connections;
  readonly #gatherReads: GatherReads;
  readonly #kinds = new Map<string, MessageKind>();
  readonly #queuedBytes: Record<MessageKind, number> = { block: 0, aggregate: 0, attestation: 0 };

  constructor(node: Node, peers: Connections, gatherReads: GatherReads) {
    const { router } = node.services;
    this.validations = new Validations(peers.host);
    this.#router = router;
    this.#peers = peers;
    this.#gatherReads = gatherReads;
    this.#kinds.set(topicOf("block"), "block").set(topicOf("aggregate"), "aggregate");
    for (let subnet = 0; subnet < peers.config.subnets; subnet++)
      this.#kinds.set(topicOf("attestation", subnet), "attestation");

    router.allowedTopics = new Set(this.#kinds.keys());
    router.pipePeerReadStream = (source, frames) => this.#read(source, frames);
    router.addEventListener("gossipsub:message", ({ detail }) => void this.#validate(detail));
    // Gossipsub would wait for identify, which some clients lack, and would keep using a closed
    // connection.
    const attach = (peer: PeerId): void => {
      const connection = node.getConnections(peer).findLast((it) => it.status === "open");
      if (connection) router.onPeerConnected(peer, connection);
      else router.onPeerDisconnected(peer);
    };
    node.addEventListener("connection:open", ({ detail }) => attach(detail.remotePeer));
    node.addEventListener("connection:close", ({ detail }) => attach(detail.remotePeer));
    // A peer may reset a stream, or refuse it at first, and stay connected.
    router.addEventListener("gossipsub:heartbeat", () => {
      for (const peer of node.getPeers()) if (this.#isStreamDue(peer.toString())) attach(peer);
    });
    node.use((stream, connection, next) => {
      if (router.protocols.includes(stream.protocol)) this.#limitStream(stream, connection);
      next(stream, connection);
    });
  }

  subscribe(): void {
    for (const topic of this.#kinds.keys()) this.#router.subscribe(topic);
  }

  async publish(kind: MessageKind, subnet: number, ssz: Uint8Array): Promise<number> {
    const { recipients } = await this.#router.publish(topicOf(kind, subnet), encodeGossip(ssz));
    return recipients.length;
  }

  forward(block: Uint8Array): void {
    const message = { topic: topicOf("block"), data: encodeGossip(block) };
    this.#router.forwardMessage(this.#router.msgIdToStrFn(messageId(message)), message);
  }

  meshPeers(): string[] {
    return [...this.#kinds.keys()].flatMap((topic) => this.#router.getMeshPeers(topic));
  }

  /** Gossipsub opens streams one at a time, so a peer that keeps failing is tried ever more rarely. */
  #isStreamDue(id: string): boolean {
    const reopening = this.#peers.find(id)?.gossipReopening;
    const nowMs = performance.now();
    if (!reopening || nowMs < reopening.dueMs) return false;
    const isOpen = this.#router.streamsOutbound.has(id);
    reopening.count = isOpen ? 0 : reopening.count + 1;
    if (!isOpen) reopening.dueMs = nowMs + RESTART.backoff(reopening.count);
    return !isOpen;
  }

  /** Limits the bytes that a gossip stream buffers before they form a whole frame. */
  #limitStream(stream: Stream, { remotePeer, streams }: Connection): void {
    const peer = this.#peers.of(remotePeer.toString());
    stream.addEventListener("close", ({ error }) => {
      if (error?.name === "StreamBufferError")
        this.#peers.drop(peer, "overran the buffer of a gossip stream");
    });
    if (stream.direction === "outbound") {
      probeOnceEnded(stream);
      return;
    }
    for (const other of streams.filter(({ direction }) => direction === "inbound")) {
      if (other !== stream && this.#router.protocols.includes(other.protocol))
        other.abort(new Error("a newer gossip stream replaces it"));
    }
    // A frame that has outlasted two reads is a block or an aggregate.
    this.#gatherReads(stream, () => peer.gossipReads > 1);
    const count = (): void => {
      if (++peer.gossipReads > MAX_READS_PER_FRAME)
        this.#peers.drop(peer, "sent gossip a few bytes at a time");
    };
    // A listener that came before gossipsub's own would take the first bytes from it.
    setImmediate(() => stream.addEventListener("message", count));
  }

  async #read(source: PeerId, frames: Parameters<Router["pipePeerReadStream"]>[1]): Promise<void> {
    const peer = this.#peers.of(source.toString());
    try {
      for await (const frame of frames) {
        peer.gossipReads = 0;
        const rpc = this.#decode(peer, frame.subarray());
        if (rpc) await this.#filter(source, peer, rpc);
      }
    } catch (error) {
      if (error instanceof Error && FRAMING_ERROR.test(error.name))
        this.#peers.drop(peer, "sent a gossip message over the size limit");
    }
  }

  /** Over its rate limit a listed peer loses only its votes, since it may be forwarding a flood. */
  #decode(peer: ConnectedPeer, frame: Uint8Array): RPC | undefined {
    try {
      const rpc = this.#router.decodeRpc(frame);
      const { gossipBytes, gossipMessages } = peer.rateLimits;
      const costBytes = Math.max(frame.length, LEAST_FRAME_BYTES);
      if (gossipBytes.take(costBytes) && gossipMessages.take(rpc.messages.length)) return rpc;
      const blocks = rpc.messages.filter(({ topic }) => this.#kinds.get(topic) === "block");
      if (this.#peers.listed.has(peer.id)) return { ...rpc, messages: blocks };
      this.#peers.drop(peer, "flooded this node with gossip");
    } catch (error) {
      this.#peers.drop(peer, `sent malformed gossip (${messageOf(error)})`);
    }
    return undefined;
  }

  /** Drops messages before gossipsub marks them seen, so that a trusted peer's copy still counts. */
  async #filter(source: PeerId, peer: ConnectedPeer, rpc: RPC): Promise<void> {
    const { subscriptions, control, messages } = rpc;
    const isListed = this.#peers.listed.has(peer.id);
    const isTrusted = isListed || this.#peers.config.verifies;
    if (control && !isTrusted) control.ihave = [];
    await this.#router
      .handleReceivedRpc(source, { subscriptions, control, messages: [] })
      .catch((error: unknown) => this.#peers.host.debug(messageOf(error)));
    if (!isTrusted) return;
    const roomBytes = isListed ? GOSSIP_QUEUE_BYTES : GOSSIP_QUEUE_BYTES / 2;
    for (const message of messages) {
      const kind = this.#kinds.get(message.topic);
      if (kind && peer.connections.length > 0 && this.#queuedBytes[kind] < roomBytes)
        await this.#router.handleReceivedMessage(source, message);
    }
  }

  async #validate({ msg, msgId, propagationSource }: GossipsubMessage): Promise<void> {
    const source = propagationSource.toString();
    const kind = present(this.#kinds.get(msg.topic), "the kind of a topic");
    // A message that does not decompress is passed on as empty, and so is counted as invalid.
    const ssz = unpack(msg) ?? new Uint8Array();
    const costBytes = Math.max(ssz.length, LEAST_QUEUED_BYTES);
    let result = TopicValidatorResult.Ignore;
    this.#queuedBytes[kind] += costBytes;
    try {
      const peer = this.#peers.of(source);
      const isAllowed = peer.rateLimits.gossipBytes.take(Math.max(0, ssz.length - msg.data.length));
      if (!isAllowed && !this.#peers.listed.has(source))
        this.#peers.drop(peer, "flooded this node with gossip");
      else if (await this.validations.run(source, kind, ssz)) result = TopicValidatorResult.Accept;
    } finally {
      this.#queuedBytes[kind] -= costBytes;
      this.#router.reportMessageValidationResult(msgId, source, result);
    }
  }
}
