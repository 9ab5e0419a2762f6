// A peer whose ranges hold side blocks, as ream's do, and a sync that takes only announced chains.
import { describe, expect, test, vi } from "vitest";
import { PeerScore, PeerSet, type Root, type SyncPeer } from "../../../src/index.js";
import { toHex } from "../../../src/shared/bytes.js";
import {
  BlocksByRangeRequest,
  BlocksByRootRequest,
  SignedBlock,
} from "../../../src/shared/ssz/containers.js";
import { decodeRequest } from "../../../src/shared/wire/chunks.js";
import { checkpointOf, smallChain } from "../../support/chains.js";
import { importAll, open, responseOf } from "../../support/engine.js";
import { child, g, startNode } from "../../support/test-node.js";

const chain = smallChain({ slots: 100 });
const { genesis, tip } = chain;
/** It leaves `chain` after slot 20. */
const fork = smallChain({ slots: 100, stalls: [{ from: 21, to: 100 }] });
const SIDE_SLOTS = [30, 49, 50, 51, 70, 71, 100];
const fromCheckpoint = async () =>
  open({ genesis, checkpoint: await checkpointOf(await chain.engine(), 50) });

function withRoots(peer: SyncPeer, sideBlocks = fork.blocks): SyncPeer {
  const blocks = [...chain.blocks, ...sideBlocks];
  return {
    ...peer,
    async *requestRoots(request) {
      const [root] = BlocksByRootRequest.deserialize(decodeRequest(request)).roots.map(toHex);
      yield responseOf(blocks.filter((block) => block.root === root).slice(0, 1));
    },
  };
}

const inPlace = chain.peer("in place", (blocks) => [
  responseOf(
    blocks.map((block) => (SIDE_SLOTS.includes(block.slot) ? fork.at(block.slot) : block)),
  ),
]);
const beside = chain.peer("beside", (blocks) => [
  responseOf(blocks.flatMap((it) => (SIDE_SLOTS.includes(it.slot) ? [fork.at(it.slot), it] : it))),
]);

test.each([
  ["beside the canonical ones", beside],
  ["in their place", withRoots(inPlace)],
])("sync and backfill finish from one peer with side blocks %s", async (_, peer) => {
  expect(await (await fromCheckpoint()).syncFrom([peer], { backfill: true })).toMatchObject({
    outcome: "synced",
    head: tip,
    imported: 50,
    servedFromSlot: 0,
    faults: [],
  });
});

test("backfill asks again for a slot whose answer ended after the side block", async () => {
  const terse = chain.peer("terse", (blocks) => {
    const all = blocks.flatMap((it) => (it.slot === 30 ? [fork.at(30), it] : it));
    return [
      responseOf(
        blocks.length > 1 && all.includes(fork.at(30))
          ? all.slice(0, all.indexOf(fork.at(30)) + 1)
          : all,
      ),
    ];
  });
  const result = await (await fromCheckpoint()).syncFrom([terse], { backfill: true });
  expect(result).toMatchObject({ servedFromSlot: 0, faults: [] });
});

test.each([false, true])(
  "what a forked peer lacks is backfilled in ranges, with roots %s",
  async (hasRoots) => {
    let requests = 0;
    const plain = chain.peer("plain", (blocks) => {
      requests++;
      return [responseOf(blocks)];
    });
    const head = chain.at(50);
    const forked = {
      ...fork.peer("forked"),
      requestRoots: hasRoots ? async function* () {} : undefined,
    };
    const peers = [forked, plain].map((peer) => ({ ...peer, status: { head, finalized: head } }));
    const result = await (await fromCheckpoint()).syncFrom(peers, { backfill: true });
    expect(result).toMatchObject({ servedFromSlot: 0, faults: [{ peer: "forked" }] });
    expect(requests).toBeLessThan(6);
  },
);

test("the search for a fork goes on though the peer's side blocks lead to our chain", async () => {
  const ours = smallChain({ slots: 90, stalls: [{ from: 21, to: 90 }] });
  const sideChain = smallChain({ slots: 100, stalls: [{ from: 5, to: 100 }] });
  const db = await open({ genesis });
  await importAll(db, ours.response());
  const peer = chain.peer("ream", (blocks) => [
    responseOf(
      blocks.flatMap((it) =>
        it.slot === 84 ? ours.at(84) : it.slot === 86 ? [sideChain.at(86), it] : it,
      ),
    ),
  ]);
  const result = await db.syncFrom([withRoots(peer, sideChain.blocks)], { announcedOnly: true });
  expect(result).toMatchObject({ outcome: "synced", head: tip, faults: [] });
});

test("a long run of side blocks in place of canonical ones is mended by root", async () => {
  const peer = chain.peer("replaced", (blocks) => [
    responseOf(blocks.map((it) => (it.slot > 20 && it.slot < 40 ? fork.at(it.slot) : it))),
  ]);
  const result = await (await open({ genesis })).syncFrom([withRoots(peer)], {
    announcedOnly: true,
  });
  expect(result).toMatchObject({ outcome: "synced", head: tip });
  const without = await (await open({ genesis })).syncFrom([peer], { announcedOnly: true });
  expect(without).toMatchObject({ outcome: "stalled", faults: [{ code: "UNKNOWN_PARENT_BLOCK" }] });
});

test("a peer that was late in one sync is avoided in the next", async () => {
  const score = new PeerScore();
  score.penalize(10, { code: "TIMEOUT", message: "late" });
  const late = { ...chain.peer("late", () => expect.unreachable()), score };
  const result = await (await open({ genesis })).syncFrom([late, chain.peer("quick")], {
    rangeSlots: 5,
  });
  expect(result).toMatchObject({ outcome: "synced", faults: [] });
});

test("what a side block displaces comes from another peer, if it cannot be asked for by root", async () => {
  const options = { backfill: true, rangeSlots: 8 };
  const result = await (await fromCheckpoint()).syncFrom([inPlace, chain.peer("plain")], options);
  expect(result).toMatchObject({ outcome: "synced", head: tip, servedFromSlot: 0 });
  expect(result.faults.filter(({ invalid }) => invalid)).toEqual([]);
});

test("with announcedOnly, a branch that does not lead to the announced head is not imported", async () => {
  const db = await open({ genesis });
  await importAll(db, chain.response(1, 20));
  const forging = { ...fork.peer("forging"), status: { head: tip, finalized: tip } };
  expect(await db.syncFrom([forging], { announcedOnly: true })).toMatchObject({
    outcome: "stalled",
    imported: 0,
    faults: [{ code: "NOT_FOUND" }],
  });
  const result = await db.syncFrom([withRoots(inPlace)], { announcedOnly: true });
  expect(result).toMatchObject({ outcome: "synced", head: tip, imported: 80 });
  expect(await db.getHeader(fork.at(21).root)).toBeUndefined();
});

test("with announcedOnly, a chain that does not fit the memory is imported as it comes", async () => {
  const large = smallChain({ slots: 60, proofBytes: 100_000 });
  const db = await open({ genesis });
  const heads: number[] = [];
  const peer = large.peer("honest", (blocks) => {
    heads.push(db.status().head.slot);
    return [responseOf(blocks)];
  });
  const result = await db.syncFrom([peer], { announcedOnly: true, aheadBytes: 2 ** 21 });
  expect(result).toMatchObject({ outcome: "synced", head: large.tip });
  expect(heads.at(-1)).toBeGreaterThan(20);
});

test("with announcedOnly, a short branch does not pass for the bytes of another", async () => {
  const shape = { proofBytes: 20_000, slots: 120 };
  const own = smallChain({ ...shape, stalls: [{ from: 10, to: 120 }] });
  const branch = smallChain(shape).between(11, 20);
  const peer = own.peer("honest", (blocks) => [
    responseOf(blocks.flatMap((it) => [it, ...branch.filter(({ slot }) => slot === it.slot)])),
  ]);
  const db = await open({ genesis });
  await importAll(db, [responseOf(own.between(1, 9))]);
  const result = await db.syncFrom([peer], { announcedOnly: true, aheadBytes: 2 ** 21 });
  expect(result).toMatchObject({ outcome: "synced", head: own.tip, imported: 111 });
});

describe("a fetch by root", () => {
  const peer = withRoots(chain.peer("peer"));
  const fetchOn = async (slot: number, root: Root, from = peer, options = {}) => {
    const db = await open({ genesis });
    await importAll(db, chain.response(1, slot));
    return { ...(await db.fetchBlock(root, from, options)), head: db.status().head.slot };
  };

  test("brings the block and its missing ancestors, up to 32 in all", async () => {
    expect(await fetchOn(68, tip.root)).toEqual({ imported: 32, faults: [], head: 100 });
    expect(await fetchOn(67, tip.root)).toEqual({ imported: 0, faults: [], head: 67 });
  });

  test("with announcedOnly, brings only what leads to the peer's head", async () => {
    const options = { announcedOnly: true };
    expect(await fetchOn(20, fork.at(23).root, peer, options)).toMatchObject({ imported: 0 });
    expect(await fetchOn(97, tip.root, peer, options)).toMatchObject({ imported: 3 });
  });

  test.each([
    ["nothing", [], []],
    ["another block", [responseOf([chain.at(99)])], ["BLOCK_OUTSIDE_REQUEST"]],
    ["half a block", [responseOf([chain.at(100)]).subarray(0, 99)], ["SOURCE_FAILED"]],
  ])("asks once a peer that sends %s", async (_, answer, codes) => {
    const requestRoots = vi.fn(async function* () {
      yield* answer;
    });
    const { imported, faults } = await fetchOn(98, tip.root, { ...peer, requestRoots });
    expect([imported, faults.map(({ code }) => code)]).toEqual([0, codes]);
    expect(requestRoots).toHaveBeenCalledOnce();
  });
});

test("a peer on pq-devnet-4 is named as such, and is not taken for a liar", async () => {
  const devnet4 = ({ ssz }: { ssz: Uint8Array }) => {
    const signatures = Buffer.alloc(4 + 2536);
    signatures.writeUInt32LE(signatures.length);
    return { ssz: Buffer.concat([ssz.subarray(0, Buffer.from(ssz).readUInt32LE(4)), signatures]) };
  };
  const peer = chain.peer("old", (blocks) => [responseOf(blocks.map(devnet4))]);
  expect(await (await open({ genesis })).syncFrom([peer])).toMatchObject({
    outcome: "stalled",
    faults: [{ code: "UNSUPPORTED_FORK", invalid: false }],
  });
});

test("a peer in a set that sent an invalid block is not asked in the next sync either", async () => {
  let requests = 0;
  const peers = new PeerSet();
  const signed = SignedBlock.deserialize(chain.at(1).ssz);
  signed.block.proposerIndex = 0n;
  peers.set(chain.peer("liar", () => [responseOf([{ ssz: SignedBlock.serialize(signed) }])]));
  const db = await open({ genesis });
  await db.syncFrom(peers, { rangeSlots: 1 });
  peers.set(
    chain.peer("liar", () => {
      requests++;
      return [];
    }),
  );
  expect(await db.syncFrom(peers)).toMatchObject({ outcome: "stalled" });
  expect([requests, peers.scoreOf("liar")?.isBanned]).toEqual([0, true]);
});

test("a few side blocks that connect do not end the search for a lower fork", async () => {
  const trunk = [child(g, 1), child(g, 2)] as const;
  const ours = [trunk[0], child(trunk[0], 30)];
  const theirs = child(trunk[1], 41);
  const sides = [child(ours[1]!, 36), child(ours[1]!, 38)];
  const served = [trunk[1], ...sides, theirs];
  const { db, add } = await startNode(41, {});
  await add(...ours);
  const peer: SyncPeer = {
    id: "with side blocks",
    status: { head: theirs, finalized: g },
    async *requestRange(request) {
      const { startSlot, count } = BlocksByRangeRequest.deserialize(decodeRequest(request));
      yield responseOf(served.filter(({ slot }) => slot >= startSlot && slot < startSlot + count));
    },
  };
  await db.syncFrom([peer]);
  expect(await db.getHeader(theirs.root)).toBeDefined();
});
