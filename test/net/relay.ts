import {
  encodeGossip,
  identifyBlock,
  type OpenOptions,
  PROTOCOL_IDS,
  toHex,
} from "../../src/index.js";
import { BlocksByRangeRequest, BlocksByRootRequest } from "../../src/shared/ssz/containers.js";
import { decodeRequest, encodeChunk } from "../../src/shared/wire/chunks.js";
import { statusBytes } from "../../src/shared/wire/requests.js";
import { BLOCK_TOPIC, GOSSIP, gossipFrame, readAll, startRawPeer } from "./raw-peer.js";
import { eventually, startNode, type TestChain } from "./support.js";

interface Habits {
  /** Its answer to any request by root. By default it serves the chain's block. */
  readonly byRoot?: Uint8Array[];
  /** Without it, it has no ranges. */
  readonly ranges?: Pick<TestChain, "blocks">;
  readonly database?: Partial<OpenOptions>;
}

/** A node at slot 2, and its bootnode, which forwards gossip unchecked. Its Status names the slot given to `accept`. */
export async function followRelay(chain: TestChain, { byRoot, ranges, database }: Habits = {}) {
  const peer = await startRawPeer();
  let [slot, statuses] = [2, 0];
  let finalizedSlot = 1;
  const answer = (protocol: string, chunks: (request: Buffer) => Uint8Array[]) =>
    peer.node.handle(protocol, async (stream) => {
      for (const payload of chunks(await readAll(stream))) stream.send(encodeChunk(0, payload));
      await stream.close();
    });
  await answer(PROTOCOL_IDS.blocksByRoot, (request) => {
    const asked = BlocksByRootRequest.deserialize(decodeRequest(request)).roots.map(toHex);
    const blocks = chain.blocks(1, Number.POSITIVE_INFINITY);
    return byRoot ?? blocks.filter((ssz) => asked.includes(identifyBlock(ssz).root));
  });
  await answer(PROTOCOL_IDS.status, () => {
    statuses++;
    const [finalized, head] = [finalizedSlot, slot].map((at) => ({
      slot: at,
      root: chain.root(at),
    }));
    return [statusBytes({ finalized: finalized!, head: head! })];
  });
  if (ranges)
    await answer(PROTOCOL_IDS.blocksByRange, (request) => {
      const { startSlot, count } = BlocksByRangeRequest.deserialize(decodeRequest(request));
      return ranges.blocks(Number(startSlot), Number(startSlot + count) - 1);
    });
  const node = await startNode(chain, 2, { bootnodes: [peer.address] }, database);
  await eventually(() => node.network.peers()[0]?.head?.slot).toBe(2);
  const gossip = await peer.open(node.address, GOSSIP);
  const send = (name: string, messages: Uint8Array[]) => {
    const topic = BLOCK_TOPIC.replace("block", name);
    gossip.send(Buffer.concat(messages.map((ssz) => gossipFrame(encodeGossip(ssz), topic))));
  };
  return {
    peer,
    node,
    head: () => node.db.status().head.slot,
    statuses: () => statuses,
    relay: (...blocks: Uint8Array[]) => send("block", blocks),
    relayAggregate: (...aggregates: Uint8Array[]) => send("aggregation", aggregates),
    accept(at: number, finalized = 1) {
      finalizedSlot = finalized;
      slot = at;
    },
  };
}
