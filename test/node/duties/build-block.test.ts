import { expect, test } from "vitest";
import { type BlockProposal, toHex } from "../../../src/index.js";
import { type AggregatedAttestation, Block, SignedBlock } from "../../../src/ssz.js";
// @ts-expect-error A verifier is plain JavaScript, since workers load it.
import { digestOf } from "../../engine/chain/picky-verifier.mjs";
import {
  a1,
  a2,
  aggregate,
  child,
  g,
  justify,
  MAJORITY,
  ref,
  startNode,
  vote,
} from "../../support/test-node.js";

const [b2, b3] = [child(a1, 2), child(child(a1, 2), 3)];

async function build(blocks: (typeof a1)[], slot: number, votes: AggregatedAttestation[]) {
  const { db, add } = await startNode(slot, {});
  await add(...blocks);
  for (const cast of votes) await db.submitAggregate(aggregate(cast));
  const proposal = await db.buildBlock(slot);
  const ssz = SignedBlock.serialize({ block: proposal.block, proof: { proof: Uint8Array.of(1) } });
  expect(await db.importBlock(ssz)).toEqual({ status: "imported", slot, root: proposal.root });
  return { ...proposal, db };
}

const dataOf = ({ block }: BlockProposal) => block.body.attestations.map(({ data }) => data);
const sameData = (...votes: AggregatedAttestation[]) =>
  votes.map(({ data }) => ({
    slot: data.slot,
    target: { slot: data.target.slot },
    source: { slot: data.source.slot },
  }));

test("a vote becomes eligible once an earlier pick has justified its source", async () => {
  const votes = [justify(g, a1), justify(a1, b2), justify(b2, b3)];
  const built = await build([a1, b2, b3], 4, votes.toReversed());
  expect(dataOf(built)).toMatchObject(sameData(...votes));
  expect(built.db.status()).toMatchObject({ justified: ref(b3), finalized: ref(b2) });
});

test("votes from an unjustified source, off the chain, or for a justified target stay out", async () => {
  const aside = child(a1, 3);
  const wanted = vote([0, 1], a2, { source: a1, target: a2 });
  const built = await build([a1, a2, aside], 4, [
    vote([0], a2, { source: g, target: a1 }),
    vote([1], a2, { source: a2, target: a2 }),
    vote([2], aside, { source: a1, target: aside }),
    vote([3], a2, { source: a1, target: a1 }),
    wanted,
  ]);
  expect(toHex(built.block.parentRoot)).toBe(a2.root);
  expect(dataOf(built)).toMatchObject(sameData(wanted));
});

test("votes that finalize go first, then those that justify, then those that add most voters", async () => {
  const [a3, a4] = [child(a2, 3), child(child(a2, 3), 4)];
  const finalizing = vote(MAJORITY, a2, { source: a1, target: a2 });
  const justifying = vote(MAJORITY, a4, { source: a1, target: a4 });
  const many = vote([0, 1], a3, { source: a1, target: a3 });
  // It is newer, but has fewer voters, and none that the other lacks.
  const few = vote([0], a4, { source: a1, target: a3 });
  const built = await build([a1, a2, a3, a4], 5, [few, many, justifying, finalizing]);
  expect(dataOf(built)).toMatchObject(sameData(finalizing, justifying, many));
});

test("at most eight are picked", async () => {
  const blocks = [a1];
  for (let slot = 2; slot <= 5; slot++) blocks.push(child(blocks.at(-1)!, slot));
  const votes = blocks.flatMap((target) =>
    [0, 1].map((at) => vote([at], target, { slot: 5 + at, target })),
  );
  expect(dataOf(await build(blocks, 7, votes))).toHaveLength(8);
});

test("a vote for genesis is picked only if it adds a voter", async () => {
  const idle = Array.from({ length: 9 }, (_, slot) => vote([0, 1], g, { slot }));
  const other = vote([1, 2], g, { slot: 3 });
  const picked = dataOf(await build([], 9, [...idle.toSpliced(3, 1), other]));
  expect(picked).toMatchObject(sameData(idle[8]!, other));
});

test("the aggregates that add most voters are united", async () => {
  const offers = [[0], [1, 2], [2, 3, 4], [1, 5], [3, 4]];
  const { block, aggregates } = await build(
    [a1],
    2,
    offers.map((voters) => vote(voters, a1, { target: a1 })),
  );
  expect(
    aggregates.map((merged) => merged.map(({ proof }) => proof.participants.getTrueBitIndexes())),
  ).toEqual([[[2, 3, 4], [1, 5], [0]]]);
  const [united] = block.body.attestations;
  expect(united!.aggregationBits.getTrueBitIndexes()).toEqual([0, 1, 2, 3, 4, 5]);
});

test("a proof of the claims is what the verifier asks for", async () => {
  const verifier = new URL("../../engine/chain/picky-verifier.mjs", import.meta.url);
  const { db } = await startNode(1, { verifier });
  const { block, root, claims } = await build([], 1, [vote(MAJORITY, g)]);
  expect(root).toBe(toHex(Block.hashTreeRoot(block)));
  expect(claims.map(({ publicKeys }) => publicKeys.length)).toEqual([4, 1]);
  await db.importBlock(
    SignedBlock.serialize({ block, proof: { proof: digestOf("block", claims) } }),
  );
  expect(db.status().head.root).toBe(root);
});

test("a slot that has its block is refused, and both outcomes are counted", async () => {
  const { db } = await build([], 1, []);
  await expect(db.buildBlock(1)).rejects.toMatchObject({
    code: "BLOCK_SLOT_NOT_IN_FUTURE",
    slot: 1,
  });
  const metrics = await db.metrics();
  for (const name of ["success_total", "failures_total", "time_seconds_count"])
    expect(metrics).toContain(`\nlean_block_building_${name} 1\n`);
});
