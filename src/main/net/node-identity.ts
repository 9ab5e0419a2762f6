import type { NodeEntry } from "../../shared/net/peer-info.js";
import { checkNodeKey } from "./node-key.js";
import { requireNetworkPackages } from "./require-libp2p.js";

/**
 * The peer id of a node key, without starting a network. With the `address` at which peers can dial
 * the node, such as `/ip4/192.0.2.1/udp/9000/quic-v1`, it also gives the entry for a `nodes.yaml`.
 */
export async function describeNodeKey(nodeKey: Uint8Array, address?: string): Promise<NodeEntry> {
  requireNetworkPackages();
  const { entryOf } = await import("./addresses.js");
  return entryOf(checkNodeKey(nodeKey), address);
}
