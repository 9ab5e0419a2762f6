import { expect, test } from "vitest";
import type { Database } from "../../../src/index.js";
import { SignedAttestation } from "../../../src/ssz.js";
import { generateChain } from "../../../src/testing.js";
import { open } from "../../support/engine.js";
import { a1, a2, a3, child, genesis, rejectedAs, startNode } from "../../support/test-node.js";

/** The slots of the source, target and head of a vote that the engine then accepts. */
async function acceptedVote(db: Database, slot: number) {
  const data = await db.attestationData(slot);
  const signature = new Uint8Array(2536);
  await db.submitAttestation(SignedAttestation.serialize({ validatorIndex: 0n, data, signature }));
  return [data.source, data.target, data.head].map((point) => Number(point.slot));
}

test("a target that would lie below the source is the source", async () => {
  const { db, add } = await startNode(3, {});
  await add(a1, a2, a3);
  expect(await acceptedVote(db, 3)).toEqual([2, 2, 3]);
});

test("a block that comes a slot early is not yet voted for", async () => {
  const { db, add } = await startNode(2, { tuning: { stateCacheBytes: 1 } });
  await add(a1, a2, a3);
  expect(await acceptedVote(db, 2)).toEqual([1, 1, 2]);
});

test("a slot that can have no valid vote is refused, but not one that is yet to begin", async () => {
  const { db, add } = await startNode(3, {});
  await add(a1, a2, a3);
  expect((await db.attestationData(4)).slot).toBe(4n);
  await expect(db.attestationData(0)).rejects.toMatchObject(
    rejectedAs("ATTESTATION_SLOT_BEFORE_HEAD"),
  );
});

test("after a checkpoint, the anchor stands in for a source that lies before it", async () => {
  const full = await startNode(3, {});
  await full.add(a1, a2, a3);
  const state = (await full.db.getState(a3.root))!.ssz;
  const db = await open({ genesis, checkpoint: { state, block: a3.ssz } });
  expect(await acceptedVote(db, 3)).toEqual([3, 3, 3]);
  await db.importBlock(child(a3, 4).ssz);
  expect(await acceptedVote(db, 4)).toEqual([3, 3, 4]);
});

test("through forks, gaps and a stall, every vote is accepted", async () => {
  const stalls = [{ from: 20, to: 40 }];
  const shape = { validators: 8, proofBytes: 1, forkRate: 0.2, missedSlotRate: 0.2, stalls };
  const chain = generateChain({ slots: 70, ...shape });
  const db = await open({ genesis: chain.genesis });
  for (const { slot, ssz } of chain.blocks()) {
    await db.importBlock(ssz);
    for (const at of [slot - 1, slot])
      expect((await acceptedVote(db, at))[2]).toBeLessThanOrEqual(at);
  }
});
