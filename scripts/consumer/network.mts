// A user's program that joins two databases by QUIC. It must end by itself after close().
import { openDatabase } from "verity-db";
import { type Network, startNetwork } from "verity-db/net";
import { generateChain } from "verity-db/testing";

const listen = "/ip4/127.0.0.1/udp/0/quic-v1";
const chain = generateChain({ slots: 40, validators: 8 });
const options = { inMemory: true, genesis: chain.genesis, verifier: "none", serveAllProofs: true };
const [ahead, behind] = [await openDatabase(options), await openDatabase(options)];
await ahead.importResponse(chain.response());

const arrived = new Promise((resolve) =>
  behind.on("head", ({ slot }) => slot === 40 && resolve(0)),
);
const server: Network = await startNetwork(ahead, { listen });
const client = await startNetwork(behind, { listen, bootnodes: server.addresses });
await arrived;
for (const part of [client, server, behind, ahead]) await part.close();
