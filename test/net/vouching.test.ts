// A bootnode that forwards gossip unchecked, as most clients do, and a node without a verifier.

import { describe, expect, it } from "vitest";
import { identifyBlock } from "../../src/index.js";
import { UnvouchedBlocks } from "../../src/main/net/unvouched-blocks.js";
import { BitArray, SignedAggregatedAttestation, SignedBlock } from "../../src/ssz.js";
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
    const { head, relay, accept } = await followRelay(chain, { byRoot: [chain.block(3)] });
    accept(4);
    relay(chain.block(4));
    await eventually(head).toBe(4);
  });

  it("a range is not taken if it does not lead to the head that the peer reports", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const forged = testChain({ stalls: [{ from: 3, to: 40 }] });
    const { node, head, accept } = await followRelay(chain, { ranges: forged });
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

  it("no copy is taken once two have different proofs, however much else is held", () => {
    const ssz = testChain().block(1);
    const block: any = { ...identifyBlock(ssz), ssz };
    const held = new UnvouchedBlocks();
    for (const copy of [ssz.subarray(0, -1), ssz]) held.add({ ...block, ssz: copy });
    for (let junk = 0; junk < 300; junk++) held.add({ ...block, root: `0x${junk}` });
    held.add(block);
    expect(held.vouchFor(block.root)).toEqual([]);
  });

  it("an ancestor of a block that was vouched for is taken, whenever it comes", {
    tags: "long",
  }, async () => {
    const chain = testChain();
    const { head, relay, accept } = await followRelay(chain, { byRoot: [chain.block(4)] });
    relay(chain.block(3), chain.block(5));
    accept(5);
    await eventually(head).toBe(5);

    const late = await followRelay(chain);
    late.accept(4);
    late.relay(chain.block(4));
    await eventually(() => late.node.db.missingRoots()).toEqual([chain.root(3)]);
    late.relay(chain.block(3));
    await eventually(late.head).toBe(4);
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
