import "../../src/workers/net/node-20-polyfill.js";
import { once } from "node:events";
import { quic } from "@chainsafe/libp2p-quic";
import { generateKeyPair } from "@libp2p/crypto/keys";
import { RPC } from "@libp2p/gossipsub/message";
import type { Stream } from "@libp2p/interface";
import { multiaddr } from "@multiformats/multiaddr";
import { createLibp2p } from "libp2p";
import { onTestFinished } from "vitest";
import { encodeVarint } from "../../src/shared/wire/varint.js";
import { LOOPBACK } from "./support.js";

export const GOSSIP = "/meshsub/1.2.0";
export const BLOCK_TOPIC = "/leanconsensus/12345678/block/ssz_snappy";

/** The bytes that publish `data` on a gossip stream. */
export function gossipFrame(data: Uint8Array, topic = BLOCK_TOPIC): Buffer {
  const rpc = RPC.encode({ subscriptions: [], messages: [{ topic, data }] });
  return Buffer.concat([encodeVarint(rpc.length), rpc]);
}

export async function readAll(stream: Stream): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  for await (const piece of stream) pieces.push(piece.subarray());
  return Buffer.concat(pieces);
}

/** Writes until the stream is cut or `limitBytes` have gone, and returns how many did. */
export async function pour(stream: Stream, next: () => Uint8Array, limitBytes: number) {
  const closed = new AbortController();
  stream.addEventListener("close", () => closed.abort());
  let sentBytes = 0;
  try {
    while (sentBytes < limitBytes) {
      const bytes = next();
      stream.send(bytes);
      while (stream.writableNeedsDrain || stream.writeBufferLength > 0)
        await once(stream, "drain", closed);
      sentBytes += bytes.length;
    }
  } catch {
    // It was cut.
  }
  return sentBytes;
}

/** Plain libp2p, with neither identify nor ping, that sends whatever a test likes. */
export async function startRawPeer() {
  const node = await createLibp2p({
    privateKey: await generateKeyPair("secp256k1"),
    addresses: { listen: [LOOPBACK] },
    transports: [quic()],
    connectionMonitor: { enabled: false },
  });
  onTestFinished(async () => node.stop());
  return {
    node,
    address: String(node.getMultiaddrs()[0]),
    open: (address: string, protocol: string) => node.dialProtocol(multiaddr(address), protocol),
    isConnected: () => node.getConnections().length > 0,
  };
}
