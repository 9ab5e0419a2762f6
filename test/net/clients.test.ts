// What the other Lean clients really do, all of it honest.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { encodeGossip, identifyBlock, PROTOCOL_IDS } from "../../src/index.js";
import { containersOf } from "../../src/ssz.js";
import { withWrongStateRoot } from "../support/chains.js";
import { GOSSIP, gossipFrame, startRawPeer } from "./raw-peer.js";
import { followRelay } from "./relay.js";
import { eventually, idOf, startNode, testChain, VERIFIER } from "./support.js";

const INVALID = "verity_invalid_gossip_total";
const MESH = "lean_gossip_mesh_peers";
const junk = (count: number) => Array.from({ length: count }, () => randomBytes(99));
const recentChain = () => testChain({ genesisTime: Math.floor(Date.now() / 1000) - 160 });

describe("a peer that forwards gossip unchecked", () => {
  it("if listed, keeps its connection through a flood, and the chain goes on", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const { node, head, relay, relayAggregate, accept } = await followRelay(chain);
    relayAggregate(...junk(3000));
    relay(...junk(5), chain.block(3));
    accept(3);
    await eventually(head).toBe(3);
    expect(await node.metric(INVALID)).toBeGreaterThan(5);
    expect(await node.metric("lean_peer_disconnection_events_total")).toBe(0);
    expect(node.network.peers()).toMatchObject([{ lastFault: expect.stringContaining("invalid") }]);
    // It has lost nothing, and may have gained by serving the block.
    expect(node.network.peers()[0]!.score).toBeGreaterThanOrEqual(0);
  });

  it("if a stranger, is borne for a burst, and kept out for a flood that lasts", {
    tags: "long",
  }, async () => {
    const node = await startNode(testChain(), 5, {}, { verifier: VERIFIER });
    const peer = await startRawPeer();
    const gossip = await peer.open(node.address, GOSSIP);
    const send = (count: number) =>
      gossip.send(Buffer.concat(junk(count).map((ssz) => gossipFrame(encodeGossip(ssz)))));
    gossip.send(gossipFrame(Buffer.from([0xff, 0xff])));
    send(100);
    await eventually(() => node.metric(INVALID)).toBe(101);
    expect(peer.isConnected()).toBe(true);
    for (; gossip.status === "open"; await sleep(26)) send(1);
    expect(node.log.join()).toMatch(
      `dropped peer ${idOf(peer.address)}: it kept sending invalid gossip`,
    );
    await expect(peer.open(node.address, GOSSIP)).rejects.toThrow();
  });
});

describe("what other clients rely on", { tags: "long" }, () => {
  it("a gossip stream that the peer resets is opened again", async () => {
    const peer = await startRawPeer();
    const streams: { abort(error: Error): void }[] = [];
    await peer.node.handle(GOSSIP, (stream) => void streams.push(stream));
    const node = await startNode(testChain(), 2, { bootnodes: [peer.address] });
    for (const count of [1, 2]) {
      await eventually(() => streams.length).toBe(count);
      streams.at(-1)!.abort(new Error("reset"));
    }
    await eventually(() => streams.length).toBe(3);
    expect(await node.metric("lean_peer_disconnection_events_total")).toBe(0);
  });

  it("ranges are offered only after a backfill, and a peer says why it waits", async () => {
    const chain = testChain();
    const full = await startNode(chain, 40);
    const checkpoint = { state: (await full.db.getState(38))!.ssz };
    const node = await startNode(chain, 0, {}, { checkpoint });
    const peer = await startRawPeer();
    const isOffered = () =>
      peer.open(node.address, PROTOCOL_IDS.blocksByRange).then(
        () => true,
        () => false,
      );
    expect(await isOffered()).toBe(false);

    const behind = await startNode(chain, 0, { bootnodes: [node.address] });
    await eventually(() => behind.network.status().problem?.message).toContain("offers no ranges");
    expect(behind.network.peers()[0]?.lastFault ?? "").not.toContain("SOURCE_FAILED");
    await node.network.setBootnodes([full.address]);
    await eventually(isOffered).toBe(true);
    await eventually(() => behind.db.status().head.slot).toBe(40);
  });

  it("a node whose peers are all far in the future is not synced", async () => {
    const chain = testChain();
    const peer = await startNode(chain, 40);
    const clock = () => Date.now() - 8_000_000;
    const { network } = await startNode(chain, 0, { bootnodes: [peer.address] }, { clock });
    await eventually(() => network.status().problem?.code).toBe("ANOTHER_CHAIN");
    expect(network.syncStatus()).toBe("idle");
  });

  it("a peer with the other signature scheme is named", async () => {
    const other = await startNode(testChain({ scheme: "leanvm" }), 2);
    const node = await startNode(testChain(), 2, { bootnodes: [other.address] });
    await eventually(() => other.metric(MESH)).toBe(1);
    const vote = {
      validatorIndex: 0n,
      data: await other.db.attestationData(2),
      signature: randomBytes(1208),
    };
    await other.network.publishAttestation(
      containersOf("leanvm").SignedAttestation.serialize(vote),
    );
    await eventually(() => node.network.status().problem).toEqual({
      code: "ANOTHER_CHAIN",
      message: expect.stringContaining("sends votes of the leanvm scheme (32-byte keys)"),
    });
  });
});

describe("a peer that has only gossip once it has synced", { tags: "long" }, () => {
  it.each(["by gossip", "by gossip, and is vouched for late", "by a range"])(
    "gets a block that reaches a node without a verifier %s",
    async (way) => {
      const chain = recentChain();
      const { node, relay, accept, statuses } = await followRelay(chain, { ranges: chain });
      const behind = await startNode(chain, 2, { bootnodes: [node.address], trustGossip: true });
      await eventually(() => node.metric(MESH)).toBe(1);
      const before = statuses();
      if (way !== "by a range") relay(chain.block(3));
      if (way.includes("late")) await eventually(statuses).toBeGreaterThan(before + 9);
      // Its ranges would bring the block too, and make the gossip old news.
      behind.db.syncFrom = () => Promise.resolve({ outcome: "synced" } as any);
      accept(3);
      await eventually(() => behind.metric("verity_accepted_gossip_total")).toBe(1);
    },
  );
});

describe("a node names the cause", { tags: "long" }, () => {
  it("of blocks of pq-devnet-4, and keeps the peer", async () => {
    const chain = testChain();
    const signatures = Buffer.alloc(4 + 2536);
    signatures.writeUInt32LE(signatures.length);
    const blocks = (from: number, to: number) =>
      chain
        .blocks(from, to)
        .map((ssz) =>
          Buffer.concat([ssz.subarray(0, Buffer.from(ssz).readUInt32LE(4)), signatures]),
        );
    const { node, accept } = await followRelay(chain, { ranges: { blocks } });
    accept(20);
    await eventually(() => node.network.status()).toMatchObject({
      peers: 1,
      problem: { code: "UNSUPPORTED_FORK", message: expect.stringContaining("pq-devnet-4") },
    });
  });

  it.each([
    [-2000, /2\.0 s before .* clock is slow/],
    [300, undefined],
    [9000, /9\.0 s after .* clock is fast/],
  ])("of blocks that arrive %i ms into their slots", async (offsetMs, cause) => {
    const chain = testChain({ genesisTime: 1000 });
    let slot = 3;
    const clock = () => 1_000_000 + 4000 * slot + offsetMs;
    const { node, head, relay, accept } = await followRelay(chain, { database: { clock } });
    for (; slot <= 5; slot++) {
      accept(slot);
      relay(chain.block(slot));
      await eventually(head).toBe(slot);
    }
    slot--;
    if (cause) await eventually(() => node.network.status().problem?.message ?? "").toMatch(cause);
    if (cause)
      await eventually(async () => (await node.db.getValidators()).causes[0]?.code).toBe(
        "CLOCK_OFF",
      );
    expect(node.log.filter((line) => line.includes("clock"))).toHaveLength(cause ? 1 : 0);
  });

  it("of a block that its bootnode has accepted, and this node rejects", async () => {
    const chain = testChain();
    const { ssz } = withWrongStateRoot({ ssz: chain.block(3) });
    const theirs = {
      ...chain,
      blocks: (from: number, to: number) => [...chain.blocks(1, 2), ssz].slice(from - 1, to),
      root: (slot: number) => (slot === 3 ? identifyBlock(ssz).root : chain.root(slot)),
    };
    const { node, relay, accept } = await followRelay(theirs, { ranges: theirs });
    accept(3);
    relay(ssz);
    await eventually(() => node.db.getValidators().then(({ diagnosis }) => diagnosis)).toMatch(
      /^This node rejected block 0x\w{8} at slot 3 \(STATE_ROOT_MISMATCH\)/,
    );
  });

  it("of two nodes with one key, at their peer and at one of the two", async () => {
    const chain = testChain();
    const hub = await startNode(chain, 0);
    const options = { bootnodes: [hub.address], nodeKey: randomBytes(32) };
    const twins = [await startNode(chain, 0, options), await startNode(chain, 0, options)];
    await eventually(() => hub.log.join()).toContain(`same node key: ${twins[0]!.network.peerId}`);
    await eventually(() => twins.flatMap(({ log }) => log).join()).toContain("used this node key");
  });
});
