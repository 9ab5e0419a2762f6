import { expect, test } from "vitest";
import { scratchFolder } from "../../support/files.js";
import {
  a1,
  aggregate,
  child,
  g,
  justify,
  MAJORITY,
  rejectedAs,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";

const b2 = child(g, 2);
const b3 = child(b2, 3);

/** It holds `a1` and `b2`, and the votes are for `a1`. */
async function nodeOnFork() {
  const node = await startNode(9, { datadir: scratchFolder() });
  await node.add(a1, b2);
  await node.db.tick();
  await node.db.submitAggregate(aggregate(vote(MAJORITY, a1, { slot: 8 })));
  node.time.interval += 5;
  await node.db.tick();
  expect(node.db.status().head.root).toBe(a1.root);
  return { ...node, head: () => node.db.status().head.root };
}

test("the head stays on the chain of a given block, whatever the votes say", async () => {
  const { db, add, head } = await nodeOnFork();
  await db.restrictHead([b2.root]);
  expect(head()).toBe(b2.root);
  await add(b3);
  expect(head()).toBe(b3.root);
  await db.restrictHead([]);
  expect(head()).toBe(a1.root);
});

test("the votes choose between given branches, and a common ancestor allows no other", async () => {
  const { db, head } = await nodeOnFork();
  await db.restrictHead([b2.root, a1.root]);
  expect(head()).toBe(a1.root);
  await db.restrictHead([g.root, b2.root, unknownBlock.root]);
  expect(head()).toBe(b2.root);
});

test("a block that does not descend from the justified one restricts nothing", async () => {
  const { db, add, head } = await nodeOnFork();
  await db.restrictHead([b2.root]);
  const a4 = child(a1, 4, justify(g, a1));
  await add(a4);
  expect(head()).toBe(a4.root);
});

test("a datadir whose head was restricted opens and verifies, and then follows the votes", async () => {
  const { db, reopen, time } = await nodeOnFork();
  await db.restrictHead([b2.root]);
  await db.close();
  const reader = await reopen({ readOnly: true });
  expect(reader.status().head.root).toBe(b2.root);
  await reader.verify();
  await reader.close();
  time.interval += 5;
  const writer = await reopen();
  expect(writer.status().head.root).toBe(a1.root);
  await writer.close();
  expect((await reopen()).status().head.root).toBe(a1.root);
});

test("the heads that peers report hold across a restart, until they are replaced", async () => {
  const { db, reopen, time } = await nodeOnFork();
  const reports = [{ peer: "bootnode", finalized: db.status().finalized, head: b2.root }];
  await db.setPeerReports(reports);
  await db.close();
  time.interval += 5;
  const again = await reopen();
  expect([again.status().head.root, again.getPeerReports()]).toEqual([b2.root, reports]);
  await again.verify();
  await again.setPeerReports([]);
  expect(again.status().head.root).toBe(a1.root);
});

test("too many roots, or a malformed one, are refused", async () => {
  const { db } = await startNode(1, {});
  for (const roots of [Array(257).fill(g.root), ["0x12"]])
    await expect(db.restrictHead(roots)).rejects.toMatchObject(rejectedAs("INVALID_ARGUMENT"));
});
