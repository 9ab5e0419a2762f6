import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Worker } from "node:worker_threads";
import { RPC } from "@libp2p/gossipsub/message";
import { describe, expect, it } from "vitest";
import { encodeGossip, PROTOCOL_IDS } from "../../src/index.js";
import { startNetwork } from "../../src/net.js";
import { encodeChunk, RESPONSE_CODES } from "../../src/shared/wire/chunks.js";
import { readVarint } from "../../src/shared/wire/varint.js";
import {
  BitArray,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
} from "../../src/ssz.js";
import { messageId } from "../../src/workers/net/gossip-messages.js";
import { sha256 } from "../support/files.js";
import { BLOCK_TOPIC, GOSSIP, gossipFrame, startRawPeer } from "./raw-peer.js";
import { eventually, listenOf, startFollower, startNode, testChain, VERIFIER } from "./support.js";

const MESH = "lean_gossip_mesh_peers";
const ACCEPTED = "verity_accepted_gossip_total";
const verifying = { verifier: VERIFIER };

describe("verity-db/net", () => {
  it("publishes all three kinds, which a node with a verifier relays", async () => {
    const chain = testChain();
    const subnets = { attestationCommitteeCount: 2 };
    const middle = await startNode(chain, 5, subnets, verifying);
    const options = { ...subnets, bootnodes: [middle.address] };
    const first = await startNode(chain, 5, options);
    const last = await startNode(chain, 5, options);
    await eventually(() => middle.metric(MESH)).toBe(2);
    await eventually(() => first.metric(MESH)).toBe(1);

    const data = await first.db.attestationData(5);
    const vote = { validatorIndex: 3n, data, signature: randomBytes(2536) };
    const proof = { participants: BitArray.fromSingleBit(8, 3), proof: randomBytes(64) };
    const aggregate = SignedAggregatedAttestation.serialize({ data, proof });
    expect(await first.network.publishAttestation(SignedAttestation.serialize(vote))).toBe(1);
    expect(await first.network.publishAggregate(aggregate)).toBe(1);
    await eventually(() => last.metric(ACCEPTED)).toBe(2);
    // The caller keeps its bytes.
    expect(aggregate.length).toBeGreaterThan(0);
    expect(last.db.drainSignatures()[0]?.signatures[0]?.validator).toBe(3);

    await first.network.publishBlock(chain.block(6));
    await eventually(() => last.db.status().head.root).toBe(chain.root(6));
    await expect(first.network.publishBlock(chain.block(9))).rejects.toMatchObject({
      code: "UNKNOWN_PARENT_BLOCK",
    });
  });

  it("without a verifier serves a stranger, takes nothing from it, and passes on the rest", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const listed = await startNode(chain, 5);
    const middle = await startNode(chain, 0, { bootnodes: [listed.address] });
    const stranger = await startNode(chain, 0, { bootnodes: [middle.address] });
    await eventually(() => stranger.db.status().head.slot).toBe(5);
    await eventually(() => middle.metric(MESH)).toBe(2);

    // The stranger's copy comes first, and must not make the listed peer's pass for a duplicate.
    const data = await listed.db.attestationData(5);
    const vote = (validatorIndex: bigint) =>
      SignedAttestation.serialize({ validatorIndex, data, signature: new Uint8Array(2536) });
    await eventually(() => stranger.metric(MESH)).toBe(1);
    expect(await stranger.network.publishAttestation(vote(0n))).toBe(1);
    await stranger.network.publishBlock(chain.block(6));
    await listed.network.publishAttestation(vote(0n));
    await listed.network.publishAttestation(vote(1n));
    await eventually(() => middle.metric(ACCEPTED)).toBe(2);

    await middle.network.publishAttestation(vote(2n));
    const voters = new Set<number>();
    await eventually(() => {
      for (const { signatures } of stranger.db.drainSignatures())
        for (const { validator } of signatures) voters.add(validator);
      return voters;
    }).toEqual(new Set([0, 1, 2]));
    expect(middle.db.status().head.slot).toBe(5);
  });

  it("drops a peer whose ranges hold a forged proof, and syncs from another", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const forger = await startNode(chain, 0);
    const { block } = SignedBlock.deserialize(chain.block(1));
    await forger.db.importBlock(
      SignedBlock.serialize({ block, proof: { proof: Buffer.alloc(9) } }),
    );
    const node = await startNode(chain, 0, { bootnodes: [forger.address] }, verifying);
    await eventually(() => node.log.join()).toMatch(/dropped peer .*INVALID_BLOCK_PROOF/);
    await eventually(() => node.network.status().problem?.code).toBe("NO_PEERS");
    await startNode(chain, 40, { bootnodes: [node.address] });
    await eventually(() => node.db.status().head.slot).toBe(40);
  });

  it("gossips with a peer that has no identify", { tags: "long" }, async () => {
    const chain = testChain();
    const peer = await startRawPeer();
    const topics: unknown[] = [];
    await peer.node.handle(GOSSIP, async (stream) => {
      const { value } = await stream[Symbol.asyncIterator]().next();
      const bytes = value.subarray();
      const { subscriptions } = RPC.decode(bytes.subarray(readVarint(bytes, 0)!.end));
      topics.push(...subscriptions.map(({ topic }) => topic));
    });
    const node = await startNode(chain, 0, { bootnodes: [peer.address], trustGossip: true });
    await eventually(() => topics).toEqual(
      ["block", "aggregation", "attestation_0"].map((name) => BLOCK_TOPIC.replace("block", name)),
    );
    (await peer.open(node.address, GOSSIP)).send(gossipFrame(encodeGossip(chain.block(1))));
    await eventually(() => node.db.status().head.slot).toBe(1);
  });

  it("follows a branch that wins, though it has finalized another block", {
    tags: "long",
  }, async () => {
    const ours = testChain({ slots: 36, stalls: [{ from: 5, to: 6 }] });
    const theirs = testChain({ slots: 38, stalls: [{ from: 20, to: 36 }] });
    const peer = await startNode(theirs, 38);
    const node = await startNode(ours, 36, { bootnodes: [peer.address] });
    expect(peer.db.status().finalized.slot).toBe(33);
    await eventually(() => node.db.status().head.root).toBe(theirs.root(38));
    await eventually(() => node.network.syncStatus()).toBe("synced");
  });

  it("says so when its only peer tells no Status", { tags: "long" }, async () => {
    const peer = await startRawPeer();
    const { network } = await startNode(testChain(), 0, { bootnodes: [peer.address] });
    await eventually(() => network.status().problem?.message ?? "").toContain("tells no Status");
  });

  it("drops a peer that answers for a root with what is no block", { tags: "long" }, async () => {
    const chain = testChain();
    const peer = await startRawPeer();
    await peer.node.handle(PROTOCOL_IDS.blocksByRoot, async (stream) => {
      stream.send(encodeChunk(RESPONSE_CODES.SUCCESS, Buffer.from("junk")));
      await stream.close();
    });
    const node = await startNode(chain, 0, { bootnodes: [peer.address], trustGossip: true });
    await eventually(() => node.network.status().peers).toBe(1);
    (await peer.open(node.address, GOSSIP)).send(gossipFrame(encodeGossip(chain.block(2))));
    await eventually(() => node.log.join()).toMatch(/dropped peer .*does not decode/);
  });

  it("restarts a thread that dies, at the same address", { tags: "long" }, async () => {
    const chain = testChain();
    const spawned = once(process, "worker");
    const node = await startNode(chain, 10, {}, verifying);
    const peer = await startFollower(chain, ["--bootnode", node.address]);
    await eventually(peer.head).toBe(chain.root(10));
    await ((await spawned)[0] as Worker).terminate();

    for (const ssz of chain.blocks(11, 20)) await node.db.importBlock(ssz);
    await eventually(peer.head).toBe(chain.root(20));
    expect(await node.metric("verity_network_restarts_total")).toBeGreaterThan(0);
    expect((await node.db.verify()).blocks).toBe(21);
  });

  it("names a port that is in use, and refuses calls once closed", { tags: "long" }, async () => {
    const { db, network, address } = await startNode(testChain(), 0);
    await expect(startNetwork(db, { listen: listenOf(address) })).rejects.toThrow(
      /^cannot listen on \S+: Address already in use/,
    );
    await network.close();
    await expect(network.publishBlock(testChain().block(1))).rejects.toMatchObject({
      code: "CLOSED",
    });
  });

  it("gives a message the protocol's id, whether or not it unpacks", () => {
    const idOf = (data: Uint8Array) =>
      Buffer.from(messageId({ topic: "ab", data })).toString("hex");
    const expected = (hex: string) => sha256(Buffer.from(hex, "hex")).slice(0, 40);
    expect(idOf(encodeGossip(Buffer.from([7])))).toBe(expected("010000000200000000000000616207"));
    expect(idOf(Buffer.from([0xff]))).toBe(expected("0000000002000000000000006162ff"));
  });
});
