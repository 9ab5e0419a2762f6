import { expect, test } from "vitest";
import type { GossipKind } from "../../../src/index.js";
import { scratchFolder } from "../../support/files.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  altered,
  child,
  g,
  rejectedAs,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";
import { BREAKS, FORGED, GOOD, HANGS, patiently, proof, startVerifyingNode } from "./support.js";

const b2 = child(g, 2);

/** One message of each kind, whose proof starts with `script`. */
const messages = (script: number): [GossipKind, Uint8Array][] => [
  ["block", altered(a1, {}, proof(script))],
  ["aggregate", aggregate(vote([0], g), proof(script))],
  ["attestation", single(vote([0], g), script)],
];

test("of any number of copies, one is verified and one accepted", async () => {
  const { db, calls } = await startVerifyingNode(1);
  for (const [kind, ssz] of messages(GOOD)) {
    const copies = await Promise.all([1, 2, 3].map(() => db.receiveGossip(kind, ssz)));
    copies.push(await db.receiveGossip(kind, ssz));
    expect(copies.map(({ verdict }) => verdict)).toEqual(["accept", "ignore", "ignore", "ignore"]);
  }
  expect(calls()).toEqual(["block", "aggregate", "attestation"]);
});

test("a signature submitted again is pooled again, unverified; one gossiped again is not", async () => {
  const { db, calls } = await startVerifyingNode(1);
  const ssz = single(vote([0], g));
  await db.receiveGossip("attestation", ssz, { keepSignature: false });
  await db.receiveGossip("attestation", ssz);
  expect(db.drainSignatures()).toEqual([]);
  await db.submitAttestation(ssz);
  expect(db.drainSignatures()).toHaveLength(1);
  expect(calls()).toHaveLength(1);
});

test("a forged copy is rejected, and does not shut out the real message", async () => {
  const { db } = await startVerifyingNode(1);
  for (const [kind, ssz] of messages(FORGED)) {
    const code = kind === "block" ? "INVALID_BLOCK_PROOF" : "INVALID_SIGNATURE";
    expect(await db.receiveGossip(kind, ssz)).toMatchObject({ verdict: "reject", code });
  }
  for (const [kind, ssz] of messages(GOOD))
    expect(await db.receiveGossip(kind, ssz)).toEqual({ verdict: "accept" });

  const metrics = await db.metrics();
  for (const line of [
    "lean_pq_sig_attestation_signatures_valid_total 1",
    "lean_pq_sig_aggregated_signatures_invalid_total 1",
    "lean_pq_sig_aggregated_signatures_verification_time_seconds_count 2",
    "lean_attestation_validation_time_seconds_count 2",
    "lean_attestations_invalid_total 2",
    'lean_gossip_attestation_size_bytes_bucket{le="2048"} 0',
    'lean_gossip_attestation_size_bytes_bucket{le="4096"} 2',
    "lean_gossip_block_size_bytes_count 2",
  ])
    expect(metrics).toContain(`\n${line}\n`);
});

test("a verifier that breaks blames nobody, and is asked again", async () => {
  const { db, release } = await startVerifyingNode(1);
  for (const [kind, ssz] of messages(BREAKS)) {
    const verdict = { verdict: "ignore", code: "VERIFIER_FAILED" };
    expect(await db.receiveGossip(kind, ssz)).toMatchObject(verdict);
  }
  release();
  for (const [kind, ssz] of messages(BREAKS))
    expect(await db.receiveGossip(kind, ssz)).toEqual({ verdict: "accept" });
});

test("only the sender's own fault is a reject", async () => {
  const { db, add } = await startNode(3, {});
  await add(a1, a2, a3, b2);
  const cases: [string, string, GossipKind, Uint8Array][] = [
    ["reject", "DECODE_ERROR", "block", new Uint8Array(9)],
    ["reject", "DECODE_ERROR", "aggregate", a1.ssz],
    ["reject", "WRONG_PROPOSER", "block", altered(child(a3, 4), { proposerIndex: 0n })],
    ["reject", "STATE_ROOT_MISMATCH", "block", altered(a3, { stateRoot: new Uint8Array(32) })],
    [
      "reject",
      "TARGET_NOT_ANCESTOR_OF_HEAD",
      "aggregate",
      aggregate(vote([0], a3, { target: b2 })),
    ],
    ["reject", "VALIDATOR_NOT_IN_STATE", "attestation", single(vote([6], a3))],
    ["ignore", "BLOCK_TOO_FAR_IN_FUTURE", "block", child(a3, 5).ssz],
    ["ignore", "ATTESTATION_TOO_FAR_IN_FUTURE", "attestation", single(vote([0], a3, { slot: 4 }))],
    ["ignore", "HEAD_NOT_DESCENDANT_OF_FINALIZED", "aggregate", aggregate(vote([0], b2))],
  ];
  for (const [verdict, code, kind, ssz] of cases)
    expect(await db.receiveGossip(kind, ssz)).toMatchObject({ verdict, code });
});

test("a node that cannot take gossip ignores it, and only a wrong argument throws", async () => {
  const { db, reopen } = await startNode(1, { datadir: scratchFolder() });
  const invalid = rejectedAs("INVALID_ARGUMENT");
  await expect(db.receiveGossip("aggregation" as never, a1.ssz)).rejects.toMatchObject(invalid);
  await expect(db.receiveGossip("block", "0x00" as never)).rejects.toMatchObject(invalid);
  await db.close();
  const reader = await reopen({ readOnly: true });
  expect([
    await db.receiveGossip("block", a1.ssz),
    await reader.receiveGossip("block", a1.ssz),
  ]).toMatchObject(["CLOSED", "READ_ONLY"].map((code) => ({ verdict: "ignore", code })));
});

test("a vote's error names its slot, and the block at fault", async () => {
  const { db, add } = await startVerifyingNode(3);
  await add(a1);
  const { root } = unknownBlock;
  await expect(
    db.submitAggregate(aggregate(vote([0], a1, { slot: 3, target: unknownBlock }))),
  ).rejects.toMatchObject({ code: "UNKNOWN_TARGET_BLOCK", slot: 3, root, missingRoot: root });
  await expect(
    db.submitAttestation(single(vote([0], a1, { slot: 2 }), FORGED)),
  ).rejects.toMatchObject({ code: "INVALID_SIGNATURE", slot: 2, root: a1.root });
});

test("closing waits neither for queued votes nor for one that hangs", async () => {
  const { db, calls } = await startVerifyingNode(50);
  const verdicts = Array.from({ length: 50 }, (_, slot) =>
    db.receiveGossip("attestation", single(vote([0], g, { slot }), HANGS)),
  );
  await expect.poll(calls, patiently).not.toEqual([]);
  await db.close();
  for (const verdict of await Promise.all(verdicts))
    expect(verdict).toMatchObject({ verdict: "ignore", code: "CLOSED" });
  expect(calls().length).toBeLessThan(5);
});

test("a logger hears of blocks and refusals, and need not take either", async () => {
  const lines: string[] = [];
  const log = (line: string) => void lines.push(line);
  const terse = { warn: log, error: log };
  for (const logger of [terse, { ...terse, info: log, debug: log }]) {
    expect(lines).toEqual([]);
    const { db } = await startNode(1, { logger });
    expect(await db.receiveGossip("block", a1.ssz)).toEqual({ verdict: "accept" });
    await db.receiveGossip("aggregate", new Uint8Array(1), { source: "a\nb" });
  }
  expect(lines).toContainEqual(expect.stringContaining(`imported block ${a1.root} at slot 1`));
  expect(lines).toContainEqual(expect.stringContaining('reject the aggregate from "a\\nb"'));
});

test("hung blocks of one sender hold up no block of another, and take few threads", {
  tags: "long",
}, async () => {
  const { db, calls } = await startVerifyingNode(50);
  for (let slot = 2; slot < 40; slot++)
    void db.receiveGossip("block", altered(child(g, slot), {}, proof(HANGS)), { source: "hung" });
  expect(await db.receiveGossip("block", a1.ssz, { source: "good" })).toEqual({
    verdict: "accept",
  });
  expect(calls()).toHaveLength(3);
});

test("a block that already waits when hung messages take the last thread is still verified", {
  tags: "long",
}, async () => {
  const { db, calls } = await startVerifyingNode(50, { workers: 1 });
  const hung = { source: "hung" };
  for (let slot = 0; slot < 3; slot++)
    void db.receiveGossip("attestation", single(vote([0], g, { slot }), HANGS), hung);
  await expect.poll(calls, patiently).toHaveLength(3);
  for (const slot of [2, 3])
    void db.receiveGossip("block", altered(child(g, slot), {}, proof(HANGS)), hung);
  await expect.poll(calls, patiently).toHaveLength(4);
  expect(await db.receiveGossip("block", a1.ssz, { source: "good" })).toEqual({
    verdict: "accept",
  });
});

test("a waiting block whose first sender's blocks hang comes in through another's copy", {
  tags: "long",
}, async () => {
  const { db } = await startVerifyingNode(50, { workers: 2 });
  const orphan = db.receiveGossip("block", a2.ssz, { source: "hung" });
  for (const slot of [10, 11])
    void db.receiveGossip("block", altered(child(g, slot), {}, proof(HANGS)), { source: "hung" });
  await orphan;
  for (const { ssz } of [a2, a1]) await db.receiveGossip("block", ssz, { source: "good" });
  await expect.poll(() => db.status().head.root, patiently).toBe(a2.root);
});

test("a refusal quotes a 64-bit number exactly, and names no rounded slot", async () => {
  const { db } = await startNode(3, {});
  const largest = 2n ** 64n - 1n;
  await expect(db.importBlock(altered(a1, { proposerIndex: largest }))).rejects.toThrow(
    String(largest),
  );
  const farOff = vote([0], g);
  farOff.data.target.slot = largest;
  await expect(db.importBlock(altered(a1, { body: { attestations: [farOff] } }))).rejects.toThrow(
    String(largest),
  );
  const error = await db.importBlock(altered(a1, { slot: largest })).catch((thrown) => thrown);
  expect([error.code, error.slot]).toEqual(["BLOCK_SLOT_GAP_TOO_LARGE", undefined]);
});
