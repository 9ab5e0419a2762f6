// Owns the sockets. Receiving costs more CPU than all of the engine's own work on a block.
import { type MessagePort, workerData } from "node:worker_threads";
import { expose } from "comlink";
import type { DirectSource } from "../shared/byte-source.js";
import { messageOf } from "../shared/errors.js";
import { endpointOf } from "../shared/modules/endpoint.js";
import { nativeError } from "../shared/native.js";
import type { NetworkThreadApi } from "../shared/net/messages.js";
import { StreamTable } from "../shared/net/stream-table.js";
import { Gossip } from "./net/gossip.js";
import type { Node } from "./net/node.js";
import { Peers } from "./net/peers.js";
import { sendRequest } from "./net/requests.js";

const responses = new StreamTable<DirectSource>();
let node: Node;
let peers: Peers;
let gossip: Gossip;

const api: NetworkThreadApi = {
  async start(config, host) {
    // The transport resets streams without awaiting the result, which fails if the peer is gone.
    process.on("unhandledRejection", (error) => void host.debug(messageOf(error)));
    peers = new Peers(config, host);
    // A connection that is left open outlives a crash of this thread, and holds on to the port.
    process.on("exit", () => peers.close());
    const { createNode } = await import("./net/node.js").catch((error: unknown) => {
      throw nativeError("@chainsafe/libp2p-quic", error);
    });
    node = await createNode(config, peers);
    peers.watch(node);
    gossip = new Gossip(node, peers, config, host);
    const { answerRequests } = await import("./net/answers.js");
    await answerRequests(node, peers, host);
    await node.start();
    gossip.subscribe();
    peers.keepDialling();
    return { peerId: node.peerId.toString(), addresses: node.getMultiaddrs().map(String) };
  },
  request: async (peer, kind, request) =>
    responses.add(sendRequest(peers.connectedPeer(peer), kind, request)),
  readResponse: async (response, target) => responses.require(response).readInto(target),
  closeResponse: async (response) => responses.remove(response)?.close(),
  publish: (kind, subnet, ssz) => gossip.publish(kind, subnet, ssz),
  drop: async (peer, offence) => peers.drop(peer, offence),
  async peers() {
    const mesh = gossip.meshPeers();
    return peers.all().map(({ id, client }) => ({ client, inMesh: mesh.has(id) }));
  },
  async stop() {
    peers.close();
    await node.stop();
  },
};

expose(api, endpointOf((workerData as { port: MessagePort }).port));
