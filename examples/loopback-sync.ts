// One engine serves a generated chain on a loopback socket, and another syncs from it.
// A connection stands in for a libp2p stream: one request, a half-close, one response.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { decodeStatusResponse, encodeStatusRequest, openDatabase } from "verity-db";
import { generateChain } from "verity-db/testing";

const HOST = "127.0.0.1";
const PROTOCOLS = ["status", "blocksByRange"] as const;
const MAX_MESSAGE_BYTES = 1024;

const chain = generateChain({ slots: 600, proofBytes: 4096, missedSlotRate: 0.1 });
const options = { inMemory: true, genesis: chain.genesis, verifier: "none", workers: 1 };
// The chain lies in the past, beyond the 3,600 slots that are served by default.
const source = await openDatabase({ ...options, serveAllProofs: true });
const follower = await openDatabase(options);
await source.importResponse(chain.response());

async function readMessage(socket: Socket): Promise<Buffer> {
  let message = Buffer.alloc(0);
  for await (const piece of socket.iterator({ destroyOnReturn: false })) {
    message = Buffer.concat([message, piece]);
    if (message.length > MAX_MESSAGE_BYTES) throw new Error("the message is too long");
  }
  return message;
}

async function answer(socket: Socket): Promise<void> {
  const message = await readMessage(socket);
  const protocol = PROTOCOLS[message.readUInt8(0)];
  if (!protocol) throw new Error("unknown protocol");
  await pipeline(source.serve[protocol](message.subarray(1)), socket);
}

const server = createServer({ allowHalfOpen: true }, (socket) => {
  answer(socket).catch(() => socket.destroy());
});
await once(server.listen(0, HOST), "listening");
const { port } = server.address() as AddressInfo;

function send(
  protocol: (typeof PROTOCOLS)[number],
  request: Uint8Array,
  signal?: AbortSignal,
): Socket {
  const message = Buffer.concat([Buffer.of(PROTOCOLS.indexOf(protocol)), request]);
  return connect({ host: HOST, port, signal }).end(message);
}

const greeting = await readMessage(send("status", encodeStatusRequest(follower.status())));
const status = decodeStatusResponse(greeting);
const { outcome, imported, head } = await follower.syncFrom([
  {
    id: "source",
    status,
    requestRange: (request, signal) => send("blocksByRange", request, signal),
  },
]);
console.log(`source:   head ${status.head.root} at slot ${status.head.slot}`);
console.log(`follower: head ${head.root} at slot ${head.slot}, ${outcome} with ${imported} blocks`);
if (outcome !== "synced") process.exitCode = 1;

server.close();
await Promise.all([source.close(), follower.close()]);
