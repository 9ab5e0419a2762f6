import { expect, test } from "vitest";
import { readGenesis } from "../../../src/main/engine/genesis/genesis-file.js";
import { generateChain } from "../../../src/main/testing/generate/generate-chain.js";
import { writeChain } from "../../../src/main/testing/generate/write-chain.js";
import { SignedBlock } from "../../../src/shared/ssz/containers.js";
import { readResponseFile } from "../../../src/shared/wire/byte-source.js";
import { smallChain } from "../../support/chains.js";
import { importAll, open } from "../../support/engine.js";
import { scratchFolder } from "../../support/files.js";

test("the seed alone decides the bytes", () => {
  const response = (seed: number) => smallChain({ slots: 20, seed, forkRate: 0.2 }).response();
  expect(response(5)).toEqual(response(5));
  expect(response(5)).not.toEqual(response(6));
});

test("by default there are 64 validators and full-size proofs", () => {
  const { genesis, blocks } = generateChain({ slots: 8 });
  const sizes = [...blocks()].map(({ ssz }) => SignedBlock.deserialize(ssz).proof.proof.length);
  expect(genesis.validators).toHaveLength(64);
  expect(sizes.filter((size) => size >= 155_000 && size <= 236_000)).toHaveLength(8);
});

test.each([1, 3, 64])(
  "finality of %i validators stalls on request and recovers",
  async (validators) => {
    const chain = smallChain({ slots: 150, validators, stalls: [{ from: 21, to: 80 }] });
    const db = await chain.engine();
    const finalizedAt = async (slot: number) => (await db.getState(slot))?.finalized.slot;
    expect([await finalizedAt(20), await finalizedAt(80), await finalizedAt(150)]).toEqual([
      18, 18, 148,
    ]);
  },
);

test("slots are missed and branches left behind, and the last block is the head", async () => {
  let orphans = 0;
  for (let seed = 1; seed <= 40; seed++) {
    const chain = smallChain({ slots: 30, seed, missedSlotRate: 0.5, forkRate: 0.5 });
    const db = await chain.engine();
    expect(chain.blocks.length).toBeLessThan(30);
    expect(db.status().head, `seed ${seed}`).toEqual(chain.tip);
    orphans += chain.blocks.length - (await db.getCanonicalBlocks(1, 30)).length;
    await db.close();
  }
  expect(orphans).toBeGreaterThan(100);
});

test("a written chain imports, and is never written over", async () => {
  const chain = generateChain({ slots: 1100, validators: 4, proofBytes: 8, missedSlotRate: 0.9 });
  const folder = scratchFolder();
  const { genesisFile, responseFiles } = await writeChain(chain, folder);
  const db = await open({ genesis: await readGenesis(genesisFile) });
  for (const file of responseFiles) await importAll(db, readResponseFile(file));
  expect([responseFiles.length, db.status().head.slot]).toEqual([2, 1100]);
  await expect(writeChain(chain, folder)).rejects.toThrow("not empty");
});

test.each([
  { slots: 0 },
  { validators: 4097 },
  { forkRate: Number.NaN },
  { stalls: [{ from: 5, to: 4 }] },
])("refuses %j", (options) => {
  expect(() => generateChain({ slots: 9, ...options })).toThrow("must");
});
