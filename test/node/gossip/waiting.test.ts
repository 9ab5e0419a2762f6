import { describe, expect, test } from "vitest";
import { fromHex, type Root } from "../../../src/index.js";
import type { BuiltBlock } from "../../../src/main/testing/generate/block-builder.js";
import { responseOf } from "../../support/engine.js";
import { sha256 } from "../../support/files.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  altered,
  byRoot,
  child,
  g,
  noVoters,
  ref,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";
import {
  BREAKS,
  droppedFrom,
  FORGED,
  GOOD,
  HANGS,
  HANGS_THEN_FAILS,
  patiently,
  proof,
  startVerifyingNode,
} from "./support.js";

const tuning = { waitingPool: { entries: 4, bytes: 1e6 } };
const madeUpRoot = (n: number): Root => `0x${sha256(Buffer.from(`${n}`))}`;

/** A block with the right proposer, whose parent does not exist. */
const orphan = (slot: number, n: number, script = GOOD) =>
  altered(child(g, slot), { parentRoot: fromHex(madeUpRoot(n)) }, proof(script));

describe("a vote for a block that has not come", () => {
  test.each(["alone", "in a response"])("counts when it comes %s", async (how) => {
    const { db, add, calls } = await startVerifyingNode(2);
    const [late, rival] = byRoot(a1, child(g, 2));
    await add(rival);
    const waits = { verdict: "ignore", code: "UNKNOWN_HEAD_BLOCK", missingRoot: late.root };
    expect(await db.receiveGossip("aggregate", aggregate(vote([0], late)))).toMatchObject(waits);
    expect(await db.receiveGossip("attestation", single(vote([1], late)))).toMatchObject(waits);
    expect(db.missingRoots()).toEqual([late.root]);
    await (how === "alone" ? add(late) : db.importResponse([responseOf([late])]));
    await expect.poll(db.metrics, patiently).toContain("\nverity_waiting_votes 0\n");
    expect(db.drainSignatures()).toMatchObject([{ signatures: [{ validator: 1 }] }]);
    await db.tick();
    expect(db.status().head).toEqual(ref(late));
    expect(calls().sort()).toEqual(["aggregate", "attestation", "block", "block"]);
  });

  test("names the oldest missing ancestor of a block that itself waits", async () => {
    const { db } = await startNode(3, {});
    await db.receiveGossip("block", a2.ssz);
    const { missingRoot } = await db.receiveGossip("aggregate", aggregate(vote([0], a2)));
    expect([missingRoot, db.missingRoots()]).toEqual([a1.root, [a1.root]]);
  });

  test("does not wait if no block could make it valid", async () => {
    const { db } = await startNode(3, {});
    const cases = {
      HEAD_OLDER_THAN_TARGET: vote([0], a1, { target: a2 }),
      ATTESTATION_SLOT_BEFORE_HEAD: vote([0], a2, { slot: 1 }),
      ATTESTATION_TOO_FAR_IN_FUTURE: vote([0], a2, { slot: 9 }),
      VALIDATOR_NOT_IN_STATE: vote([6], a2),
      EMPTY_AGGREGATION_BITS: noVoters(vote([0], a2)),
      UNKNOWN_SOURCE_BLOCK: vote([0], a2, { source: { ...unknownBlock, slot: 0 } }),
    };
    for (const [code, cast] of Object.entries(cases)) {
      const verdict = await db.receiveGossip("aggregate", aggregate(cast));
      expect([verdict.code, verdict.missingRoot]).toEqual([code, undefined]);
    }
    expect(db.missingRoots()).toEqual([]);
  });

  test("keeps its place through another source's flood", async () => {
    const { db, add } = await startNode(3, {});
    const flood = async (from: number) => {
      for (let n = from; n < from + 300; n++) {
        const junk = aggregate(vote([0], { slot: 1, root: madeUpRoot(n) }));
        await db.receiveGossip("aggregate", junk, { source: "flooder" });
      }
    };
    await flood(0);
    await db.receiveGossip("aggregate", aggregate(vote([0], a1)), { source: "honest" });
    await flood(300);
    expect(db.missingRoots()).toHaveLength(256);
    await add(a1);
    await expect.poll(() => db.aggregates("pending"), patiently).toHaveLength(1);
  });
});

test("a message that waited and then fails is reported with its source", async () => {
  const { db, add, dropped } = await startVerifyingNode(3);
  const send = (source: string, kind: "block" | "aggregate", ssz: Uint8Array) =>
    expect(db.receiveGossip(kind, ssz, { source })).resolves.toMatchObject({ verdict: "ignore" });
  await send("a", "block", altered(a2, {}, proof(FORGED)));
  await send("b", "aggregate", aggregate(vote([0], a1), proof(FORGED)));
  await send("c", "block", altered(a2, { stateRoot: new Uint8Array(32) }));
  await send("d", "aggregate", aggregate(vote([0], { ...a1, slot: 2 })));
  await send("e", "block", altered(child(a1, 3), {}, proof(BREAKS)));
  await add(a1);
  await expect.poll(() => dropped, patiently).toHaveLength(5);
  expect(dropped.sort((x, y) => x.source!.localeCompare(y.source!))).toEqual([
    { source: "a", kind: "block", verdict: "reject", code: "INVALID_BLOCK_PROOF" },
    { source: "b", kind: "aggregate", verdict: "reject", code: "INVALID_SIGNATURE" },
    { source: "c", kind: "block", verdict: "reject", code: "STATE_ROOT_MISMATCH" },
    { source: "d", kind: "aggregate", verdict: "reject", code: "HEAD_SLOT_MISMATCH" },
    { source: "e", kind: "block", verdict: "ignore", code: "VERIFIER_FAILED" },
  ]);
});

test("waiting ends after 64 slots, and blames nobody", async () => {
  const { db, time } = await startNode(3, {});
  const dropped = droppedFrom(db);
  await db.receiveGossip("block", a2.ssz);
  await db.receiveGossip("attestation", single(vote([0], a1)));
  time.interval += 64 * 5;
  await db.tick();
  expect(db.missingRoots()).toEqual([a1.root]);
  time.interval += 5;
  await db.tick();
  expect(dropped).toMatchObject(Array(2).fill({ verdict: "ignore", code: "TIMEOUT" }));
  expect(db.missingRoots()).toEqual([]);
});

describe("a block without a parent", () => {
  test("is verified once, however often it comes", async () => {
    const { db, calls } = await startVerifyingNode(3);
    for (const { ssz } of [a3, a3, a2, a3, a2, a1]) await db.importBlock(ssz);
    expect(db.status().head).toEqual(ref(a3));
    expect(calls()).toHaveLength(3);
  });

  test("does not wait if no parent could make it valid", async () => {
    const { db } = await startNode(2 ** 18, {});
    const voting = (...attestations: ReturnType<typeof vote>[]) => ({ body: { attestations } });
    const cases = {
      UNKNOWN_PARENT_BLOCK: { slot: 0n, proposerIndex: 0n },
      BLOCK_TOO_FAR_IN_FUTURE: { slot: 2n ** 64n - 1n },
      HISTORY_FULL: { slot: 2n ** 18n + 1n, proposerIndex: 5n },
      WRONG_PROPOSER: { proposerIndex: 3n },
      VALIDATOR_INDEX_OUT_OF_RANGE: voting(vote([6], g)),
      DUPLICATE_ATTESTATION_DATA: voting(vote([0], g), vote([1], g)),
      TOO_MANY_ATTESTATION_DATA: voting(
        ...Array.from({ length: 9 }, (_, slot) => vote([0], g, { slot })),
      ),
    };
    for (const [code, changes] of Object.entries(cases))
      await expect(db.importBlock(altered(a2, changes))).rejects.toMatchObject({ code });
    expect(db.missingRoots()).toEqual([]);
  });

  const floods: Record<
    string,
    { verifies: boolean; junk(n: number): Uint8Array; source?: string }
  > = {
    "forged copies": { verifies: true, junk: (n) => altered(a2, {}, proof(FORGED, n)) },
    "forged blocks": { verifies: true, junk: (n) => orphan(1 + n, n, FORGED) },
    "one proposer's blocks": { verifies: true, junk: (n) => orphan(1 + 6 * n, n) },
    "copies that nothing verifies": { verifies: false, junk: (n) => altered(a2, {}, proof(1, n)) },
    "one source's blocks": { verifies: false, junk: (n) => orphan(2, n), source: "flooder" },
  };
  test.each(Object.keys(floods))("outlasts a flood of %s, before it and after", async (name) => {
    const { verifies, junk, source } = floods[name]!;
    const { db } = await (verifies ? startVerifyingNode : startNode)(200, { tuning });
    const flood = (from: number) =>
      Promise.all(
        Array.from({ length: 12 }, (_, n) => db.receiveGossip("block", junk(from + n), { source })),
      );
    await flood(0);
    await db.receiveGossip("block", a2.ssz);
    await flood(12);
    await db.importBlock(a1.ssz);
    expect(db.status().head).toEqual(ref(a2));
  });

  test.each([
    ["its parent", a2],
    ["another block", child(child(g, 4), 5)],
  ])("outlasts forged copies of its parent when %s needs room", async (_, comer) => {
    const { db, dropped, release } = await startVerifyingNode(9, { tuning, workers: 2 });
    await db.receiveGossip("block", a3.ssz);
    // The first hangs, so the pool has not found out the others.
    for (const [n, script] of [HANGS, FORGED, FORGED].entries())
      await db.receiveGossip("block", altered(a2, {}, proof(script, n)), { source: "forger" });
    await db.receiveGossip("block", comer.ssz);
    expect(dropped).toMatchObject([{ source: "forger", code: "LIMIT_EXCEEDED" }]);
    release();
    await db.importBlock(a1.ssz);
    expect(await db.getHeader(a3.root)).toBeDefined();
  });

  test("takes the place of the one forged copy of it in a full pool", async () => {
    const waitingPool = { entries: 2, bytes: 1e6 };
    const { db, dropped } = await startVerifyingNode(9, { tuning: { waitingPool }, workers: 2 });
    await db.receiveGossip("block", a3.ssz);
    await db.receiveGossip("block", altered(a2, {}, proof(HANGS)), { source: "forger" });
    await db.receiveGossip("block", a2.ssz);
    expect(dropped).toMatchObject([{ source: "forger", code: "LIMIT_EXCEEDED" }]);
  });

  test("that is too large to wait still names the root to fetch", async () => {
    const { db } = await startNode(3, { tuning: { waitingPool: { entries: 4, bytes: 1 } } });
    expect(await db.receiveGossip("block", a2.ssz)).toMatchObject({
      verdict: "ignore",
      code: "UNKNOWN_PARENT_BLOCK",
      missingRoot: a1.root,
    });
    await expect(db.importBlock(a2.ssz)).rejects.toMatchObject({ code: "UNKNOWN_PARENT_BLOCK" });
    expect(db.missingRoots()).toEqual([]);
  });

  test("that is forged, a poolful of them, does not hold up a block", async () => {
    const { db, dropped, release } = await startVerifyingNode(200);
    const junk = Array.from({ length: 100 }, (_, n) => orphan(1 + n, n, HANGS_THEN_FAILS));
    await Promise.all(junk.map((ssz) => db.receiveGossip("block", ssz)));
    expect(await db.importBlock(a1.ssz)).toMatchObject({ status: "imported" });
    expect(dropped).toEqual([]);
    release();
    await expect.poll(() => db.missingRoots(), patiently).toEqual([]);
  });

  test("in a chain longer than the pool, leaves room for its ancestors", async () => {
    const { db } = await startNode(9, { tuning });
    const chain: BuiltBlock[] = [a1];
    for (let slot = 2; slot <= 9; slot++) chain.unshift(child(chain[0]!, slot));
    for (const { ssz } of chain) await db.importBlock(ssz);
    expect(db.status().head.slot).toBe(5);
  });

  test("that hangs holds up no verdict and no other block, but its parent's importBlock", async () => {
    const { db, release } = await startVerifyingNode(9, { workers: 2 });
    const [sibling, b4] = [child(a1, 3), child(g, 4)];
    const [b5, c6] = [child(b4, 5), child(g, 6)];
    const has = async ({ root }: BuiltBlock) => (await db.getHeader(root)) !== undefined;
    for (const ssz of [altered(a2, {}, proof(HANGS)), sibling.ssz, b5.ssz])
      expect(await db.importBlock(ssz)).toMatchObject({ status: "waiting" });
    expect(await db.receiveGossip("block", a1.ssz)).toEqual({ verdict: "accept" });
    const again = db.importBlock(a1.ssz).then(() => has(a2));
    await expect.poll(() => has(sibling), patiently).toBe(true);
    await db.importBlock(b4.ssz);
    await db.importResponse([responseOf([c6])]);
    expect(await Promise.all([b5, c6, a2].map(has))).toEqual([true, true, false]);
    release();
    expect(await again).toBe(true);
  });
});
