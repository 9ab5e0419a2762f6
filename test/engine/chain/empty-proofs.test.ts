import { expect, test } from "vitest";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { FAMILIES } from "../../../src/main/engine/store/schema.js";
import { SignedBlock } from "../../../src/shared/ssz/containers.js";
import { checkpointOf, smallChain } from "../../support/chains.js";
import { importAll, open, responseOf } from "../../support/engine.js";

const chain = smallChain({ slots: 12 });
const { genesis } = chain;

const withoutProof = (slot: number) => ({
  ssz: SignedBlock.serialize({
    ...SignedBlock.deserialize(chain.at(slot).ssz),
    proof: { proof: new Uint8Array(0) },
  }),
});

async function fromSlotTen() {
  const { state } = await checkpointOf(await chain.engine(), 10);
  return { genesis, checkpoint: { state } };
}

test.each([
  ["the anchor", 10],
  ["a block below it", 6],
])("an empty proof of %s is not kept, and a real one fills its place", async (_, slot) => {
  const backend = new MemoryBackend(FAMILIES);
  const first = await open(await fromSlotTen(), { backend });
  const blocks = chain.between(1, 10).map((at) => (at.slot === slot ? withoutProof(slot) : at));
  expect(await importAll(first, [responseOf(blocks)])).toMatchObject({ backfilled: 9 });
  expect((await first.getBlock(slot))?.proof).toBeUndefined();
  await first.close();

  const db = await open({ genesis }, { backend });
  expect(db.status().servedFromSlot).toBe(slot + 1);
  await db.verify();
  expect(await db.importBlock(chain.at(slot).ssz)).toMatchObject({ status: "backfilled" });
  await db.importBlock(withoutProof(slot).ssz);
  expect((await db.getBlock(slot))?.proof).toHaveLength(64);
  expect(db.status().servedFromSlot).toBe(0);
});

test("the verifier judges an empty proof above the anchor only", async () => {
  const verifier = new URL("./picky-verifier.mjs", import.meta.url);
  const db = await open({ ...(await fromSlotTen()), verifier });
  await importAll(db, [responseOf([9, 10].map(withoutProof))]);
  // This verifier throws when it is shown an empty proof.
  await expect(db.importBlock(withoutProof(11).ssz)).rejects.toMatchObject({
    code: "VERIFIER_FAILED",
  });
});

test("above the anchor, an empty proof that passes is stored as given", async () => {
  const db = await open(await fromSlotTen());
  await db.importBlock(withoutProof(11).ssz);
  expect((await db.getBlock(11))?.proof).toHaveLength(0);
});
