// A bootnode that forwards gossip unchecked, as most clients do, and a node without a verifier.
import { describe, expect, it } from "vitest";
import { encodeGossip, identifyBlock, PROTOCOL_IDS } from "../../src/index.js";
import { HeldBlocks } from "../../src/main/net/held-blocks.js";
import { encodeChunk } from "../../src/shared/wire/chunks.js";
import { statusBytes } from "../../src/shared/wire/requests.js";
import { GOSSIP, gossipFrame, startRawPeer } from "./raw-peer.js";
import { eventually, startNode, testChain } from "./support.js";

/** It serves no ranges, and by root only `byRoot`. Its Status names whichever slot `accept` was given. */
async function followRelay(chain: ReturnType<typeof testChain>, byRoot: Uint8Array[] = []) {
  const peer = await startRawPeer();
  let [slot, statuses] = [2, 0];
  const answer = (protocol: string, chunks: () => Uint8Array[]) =>
    peer.node.handle(protocol, async (stream) => {
      for (const payload of chunks()) stream.send(encodeChunk(0, payload));
      await stream.close();
    });
  await answer(PROTOCOL_IDS.blocksByRoot, () => byRoot);
  await answer(PROTOCOL_IDS.status, () => {
    statuses++;
    const [finalized, head] = [1, slot].map((at) => ({ slot: at, root: chain.root(at) }));
    return [statusBytes({ finalized: finalized!, head: head! })];
  });
  const node = await startNode(chain, 2, { bootnodes: [peer.address] });
  await eventually(() => statuses).toBeGreaterThan(0);
  const gossip = await peer.open(node.address, GOSSIP);
  return {
    head: () => node.db.status().head.slot,
    statuses: () => statuses,
    relay: (...blocks: Uint8Array[]) =>
      gossip.send(Buffer.concat(blocks.map((ssz) => gossipFrame(encodeGossip(ssz))))),
    accept(at: number) {
      slot = at;
    },
  };
}

describe("without a verifier", () => {
  it("relayed blocks enter the chain only as far as the peer's Status reaches", async () => {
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
    const { head, relay, accept } = await followRelay(chain, [chain.block(3)]);
    accept(4);
    relay(chain.block(4));
    await eventually(head).toBe(4);
  });

  it("neither of two copies with different proofs is taken", () => {
    const ssz = testChain().block(1);
    const block = { ...identifyBlock(ssz), ssz, peer: "listed" };
    const held = new HeldBlocks();
    for (const copy of [ssz.subarray(0, -1), ssz, ssz]) held.add({ ...block, ssz: copy });
    expect(held.vouchFor(block.root)).toEqual([]);
  });

  it.each([20, 34])(
    "a node says so if its only peer, at slot %i, lacks its finalized block",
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

  it("a peer that is merely behind is no conflict", async () => {
    const chain = testChain();
    const peer = await startNode(chain, 10);
    const { network } = await startNode(chain, 30, { bootnodes: [peer.address] });
    await eventually(() => network.syncStatus()).toBe("synced");
    expect(network.status().problem).toBeUndefined();
  });
});
