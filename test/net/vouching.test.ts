// A bootnode that forwards gossip unchecked, as most clients do, and a node without a verifier.

import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { identifyBlock } from "../../src/index.js";
import { BitArray, SignedAggregatedAttestation, SignedBlock } from "../../src/ssz.js";
import { scratchFolder } from "../support/files.js";
import { followRelay } from "./relay.js";
import { eventually, startNode, testChain } from "./support.js";

describe("without a verifier", () => {
  it("relayed blocks enter the chain only as far as the peer's Status reaches", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const { head, statuses, relay, accept } = await followRelay(chain);
    relay(...chain.blocks(3, 12));
    await eventually(statuses).toBeGreaterThan(5);
    expect(head()).toBe(2);
    accept(5);
    await eventually(head).toBe(5);
    const before = statuses();
    await eventually(statuses).toBeGreaterThan(before);
    expect(head()).toBe(5);
  });

  it("the missing parent of a block that was vouched for is fetched by root", async () => {
    const chain = testChain();
    const { head, relay, accept } = await followRelay(chain);
    accept(4);
    relay(chain.block(4));
    await eventually(head).toBe(4);
  });

  it("a range is not taken if it does not lead to the head that the peer reports", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const forged = testChain({ stalls: [{ from: 3, to: 40 }] });
    const { node, head, accept } = await followRelay(chain, { ranges: forged, byRoot: [] });
    accept(20);
    await eventually(() => node.network.peers()[0]?.lastFault ?? "").toContain(
      "did not send the head",
    );
    expect(head()).toBe(2);
  });

  it("relayed votes do not take the head off the chain that the peer reports", {
    tags: "long",
  }, async () => {
    const chain = testChain({ slots: 6, stalls: [{ from: 1, to: 6 }] });
    const other = testChain({ slots: 6, stalls: [{ from: 1, to: 6 }], missedSlotRate: 0.5 });
    const { node, relay, relayAggregate, accept } = await followRelay(chain);
    const { db } = node;
    for (const ssz of other.blocks(1, 6)) await db.importBlock(ssz);
    await db.tick();
    const slot = db.currentSlot();
    const [head, genesis] = [identifyBlock(other.blocks(1, 6).at(-1)!), db.status().anchor].map(
      ({ root, slot }) => ({ root: Buffer.from(root.slice(2), "hex"), slot: BigInt(slot) }),
    );
    relay(...chain.blocks(3, 6));
    accept(6);
    await eventually(() => db.status().head.root).toBe(chain.root(6));
    const data = { slot: BigInt(slot), head: head!, target: genesis!, source: genesis! };
    const proof = {
      participants: BitArray.fromBoolArray(Array(8).fill(true)),
      proof: Buffer.of(1),
    };
    relayAggregate(SignedAggregatedAttestation.serialize({ data, proof }));
    await eventually(() => db.aggregates("pending")).toHaveLength(1);
    await db.tick({ interval: db.currentInterval() + 5 });
    expect(db.status().head.root).toBe(chain.root(6));
    await node.network.close();
    await db.restrictHead([]);
    expect(db.status().head.root).not.toBe(chain.root(6));
  });

  it.each([
    ["its own", (ssz: Uint8Array) => ssz, 1],
    ["a forged one", (ssz: Uint8Array) => Buffer.from(ssz).fill(7, ssz.length - 8), 0],
  ])(
    "the proof that the peer serves is stored, if gossip brought %s",
    async (_, copyOf, accepted) => {
      const chain = testChain();
      const { node, head, statuses, relay, accept } = await followRelay(chain);
      const before = statuses();
      relay(copyOf(chain.block(3)));
      await eventually(statuses).toBeGreaterThan(before);
      accept(3);
      await eventually(head).toBe(3);
      expect((await node.db.getBlock(3))?.ssz).toEqual(chain.block(3));
      await setTimeout(300);
      await eventually(() => node.metric("verity_accepted_gossip_total", "block")).toBe(accepted);
    },
  );

  it("a block that the peer serves by root without its proof is not stored", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const signed = { ...SignedBlock.deserialize(chain.block(3)), proof: { proof: Buffer.of() } };
    const habits = { byRoot: [SignedBlock.serialize(signed)], ranges: chain };
    const { node, head, accept } = await followRelay(chain, habits);
    accept(3);
    await eventually(head).toBe(3);
    expect((await node.db.getBlock(3))?.ssz).toEqual(chain.block(3));
  });

  it("no duty is done behind a bootnode's finality, until it is no longer listed", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const database = { inMemory: false, datadir: scratchFolder() };
    const { node, peer, accept } = await followRelay(chain, { byRoot: [], database });
    expect(node.db.shouldRunDuties()).toBe(true);
    accept(30, 28);
    await eventually(() => node.db.shouldRunDuties()).toBe(false);
    await peer.node.stop();
    await node.network.close();
    await node.db.close();

    const { db, network } = await startNode(chain, 0, { bootnodes: [peer.address] }, database);
    expect(db.shouldRunDuties()).toBe(false);
    expect(db.getPeerAhead()).toMatchObject({ finalized: { slot: 28 }, head: chain.root(2) });
    await network.setBootnodes([]);
    expect(db.shouldRunDuties()).toBe(true);
  });

  it.each([20, 34])(
    "a node says so if its only peer, at slot %i, lacks its finalized block",
    { tags: "long" },
    async (slots) => {
      const [ours, theirs] = [
        testChain({ slots: 30 }),
        testChain({ slots, stalls: [{ from: 5, to: slots }] }),
      ];
      const peer = await startNode(theirs, slots);
      const node = await startNode(ours, 30, { bootnodes: [peer.address] });
      await eventually(() => node.network.status().problem?.code).toBe("FINALITY_CONFLICT");
    },
  );

  it("a peer that is merely behind is no conflict", { tags: "long" }, async () => {
    const chain = testChain();
    const peer = await startNode(chain, 10);
    const { network } = await startNode(chain, 30, { bootnodes: [peer.address] });
    await eventually(() => network.syncStatus()).toBe("synced");
    expect(network.status().problem).toBeUndefined();
  });
});

it("an invalid block that no bootnode vouches for is logged and saved", {
  tags: "long",
}, async () => {
  const chain = testChain();
  const { node, relay } = await followRelay(chain);
  const signed = SignedBlock.deserialize(chain.block(3));
  signed.block.stateRoot = new Uint8Array(32);
  relay(SignedBlock.serialize(signed));
  await eventually(() => node.db.listRejectedBlocks()).toMatchObject([
    { slot: 3, code: "STATE_ROOT_MISMATCH" },
  ]);
  expect(node.log.join()).toMatch(/rejected block \w+ at slot 3, proposer \d+, from peer 16/);
});
