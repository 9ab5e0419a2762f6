import "./node-20-polyfill.js";
import { quic } from "@chainsafe/libp2p-quic";
import { privateKeyFromRaw } from "@libp2p/crypto/keys";
import { identify } from "@libp2p/identify";
import type { Libp2p } from "@libp2p/interface";
import { type Multiaddr, multiaddr } from "@multiformats/multiaddr";
import { createLibp2p } from "libp2p";
import { PACKAGE } from "../../shared/installation.js";
import * as limits from "../../shared/net/limits.js";
import type { Connections } from "./connections.js";
import { createRouter, type Router } from "./gossip-router.js";
import "./quic-streams.js";

export type Node = Libp2p<{ router: Router; dial(address: string): Promise<unknown> }>;

interface Components {
  readonly transportManager: { dial(to: Multiaddr, options: object): Promise<unknown> };
}

const NEGOTIATION_TIMEOUT_MS = 5000;
const DIAL_TIMEOUT_MS = 10_000;

/** libp2p's own `dial` would try a peer's addresses one after the other. */
function dial({ transportManager }: Components): Node["services"]["dial"] {
  return (address) =>
    transportManager.dial(multiaddr(address), { signal: AbortSignal.timeout(DIAL_TIMEOUT_MS) });
}

/** A node that is yet to be started. */
export function createNode(peers: Connections): Promise<Node> {
  const { config, host } = peers;
  const { name, version } = PACKAGE;
  return createLibp2p({
    start: false,
    privateKey: privateKeyFromRaw(config.secretKey),
    nodeInfo: { name, version, userAgent: `${name}/${version}` },
    addresses: { listen: [config.listen] },
    transports: [quic({ maxConcurrentStreamLimit: limits.MAX_STREAMS, ...limits.QUIC_WINDOWS })],
    // QUIC finds a dead peer by itself, and not every client answers a ping.
    connectionMonitor: { enabled: false },
    connectionManager: {
      // The gater holds the count down, since it knows which peers are listed.
      maxConnections: Number.MAX_SAFE_INTEGER,
      inboundConnectionThreshold: limits.CONNECTIONS_PER_SECOND,
      inboundStreamProtocolNegotiationTimeout: NEGOTIATION_TIMEOUT_MS,
      outboundStreamProtocolNegotiationTimeout: NEGOTIATION_TIMEOUT_MS,
    },
    connectionGater: {
      denyInboundEncryptedConnection: async (id) => !(await host.admit(id.toString())),
    },
    services: {
      identify: identify(),
      router: createRouter(config.slotMs, (id) => peers.listed.has(id)),
      dial,
    },
  });
}
