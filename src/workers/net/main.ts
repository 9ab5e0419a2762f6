// The network has its own thread, because receiving a block costs more CPU than importing it.

import { messageOf, present, VerityError } from "../../shared/errors.js";
import { nativeError } from "../../shared/installation.js";
import type { NetworkThreadApi } from "../../shared/net/messages.js";
import { exposeToParent } from "../../shared/threads/rpc.js";
import { collectWhenAsked } from "../../shared/threads/shared-memory.js";
import type { DirectSource } from "../../shared/wire/byte-source.js";
import { PROTOCOL_IDS } from "../../shared/wire/requests.js";
import { Connections } from "./connections.js";
import { GossipService } from "./gossip.js";
import type { Node } from "./libp2p-node.js";

const responses = new Map<number, DirectSource>();
let node: Node;
let peers: Connections;
let gossip: GossipService;
let offerRanges: NetworkThreadApi["offerRanges"];
let sendRequest: typeof import("./send-request.js").sendRequest;

const api: NetworkThreadApi = {
  async start(config, { listed, offersRanges }, host) {
    // The transport resets streams without awaiting the result, which fails if the peer is gone.
    process.on("unhandledRejection", (error) => void host.debug(messageOf(error)));
    peers = new Connections(config, host);
    peers.listed = new Set(listed);
    // A connection that is left open outlives a crash of this thread, and holds on to the port.
    process.on("exit", () => peers.close());
    // What loads QUIC is imported here, so that a failure can be explained.
    const { createNode } = await import("./libp2p-node.js").catch((error: unknown) => {
      throw nativeError("@chainsafe/libp2p-quic", error);
    });
    node = await createNode(peers);
    peers.watch(node);
    const { gatherReads } = await import("./quic-streams.js");
    gossip = new GossipService(node, peers, gatherReads);
    ({ sendRequest } = await import("./send-request.js"));
    const { serveRequests } = await import("./serve-requests.js");
    offerRanges = await serveRequests(node, peers);
    await offerRanges(offersRanges);
    await Promise.resolve(node.start()).catch((error: unknown) => {
      // libp2p puts the system's reason in the middle of a page of advice.
      const reason = /^.*: (.*\(os error \d+\))/m.exec(messageOf(error))?.[1];
      if (!reason) throw error;
      throw new VerityError("LISTEN_FAILED", `cannot listen on ${config.listen}: ${reason}`);
    });
    gossip.subscribe();
    return { peerId: node.peerId.toString(), addresses: node.getMultiaddrs().map(String) };
  },
  request: async (id, peer, kind, request) =>
    void responses.set(id, sendRequest(peers, peer, PROTOCOL_IDS[kind], request)),
  readResponse: async (id, target) => present(responses.get(id), "the response").readInto(target),
  async closeResponse(id) {
    responses.get(id)?.close();
    responses.delete(id);
  },
  publish: (kind, subnet, ssz) => gossip.publish(kind, subnet, ssz),
  report: async (verdicts) => gossip.validations.report(verdicts),
  forward: async (block) => gossip.forward(block),
  async setListed(ids) {
    peers.listed = new Set(ids);
  },
  offerRanges: (offersRanges) => offerRanges(offersRanges),
  dial: async (address) => void (await node.services.dial(address)),
  hangUp: async (peer) => peers.hangUp(peer),
  meshPeers: async () => gossip.meshPeers(),
  async stop() {
    peers.close();
    await node.stop();
  },
};

collectWhenAsked();
exposeToParent(api);
