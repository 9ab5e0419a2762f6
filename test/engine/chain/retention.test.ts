import { expect, test } from "vitest";
import type { Database } from "../../../src/main/database/database.js";
import { attestationOf, BlockBuilder } from "../../../src/main/testing/generate/block-builder.js";
import { segmentBytes } from "../../reliability/support/datadir.js";
import { smallChain } from "../../support/chains.js";
import {
  backendOf,
  dumpTables,
  importAll,
  open,
  responseOf,
  sharedChain,
} from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { needsSharedData } from "../../support/needs.js";

async function provedSlots(db: Database): Promise<number[]> {
  const { block_proofs = {} } = await dumpTables(backendOf(db));
  return Object.keys(block_proofs).map((key) => Number.parseInt(key.slice(0, 16), 16));
}

test("the sparse chain keeps a day of proofs and every state", {
  ...needsSharedData,
  tags: "long",
}, async () => {
  const sparse = sharedChain("sparse");
  const datadir = scratchFolder();
  const first = await open({ datadir, genesis: sparse.genesis });
  await sparse.importInto(first);
  await first.close();

  const db = await open({ datadir });
  const cutoff = sparse.expected.head.slot - 21_600;
  const slots = (await db.getCanonicalBlocks(1, 30_000)).map(({ slot }) => slot);
  expect(slots).toHaveLength(sparse.expected.blocks);
  expect(await provedSlots(db)).toEqual(slots.filter((slot) => slot >= cutoff));
  expect(db.status().servedFromSlot).toBe(cutoff);
  expect(await db.getBlock(1)).toMatchObject({ slot: 1, proof: undefined });
  for (const [slot, digest] of Object.entries(sparse.expected.stateSszSha256))
    expect(sha256((await db.getState(Number(slot)))?.ssz ?? Buffer.of())).toBe(digest);
});

test("nothing is pruned while the cutoff lies above the finalized slot", async () => {
  const stalls = [{ from: 1, to: 23_000 }];
  const chain = smallChain({ slots: 23_000, missedSlotRate: 0.995, stalls });
  const db = await chain.engine();
  await db.prune();
  expect(await provedSlots(db)).toEqual(chain.blocks.map(({ slot }) => slot));
});

test("pruning returns the disk space, unasked", async () => {
  const chain = finalizingChain();
  const options = { datadir: scratchFolder(), genesis: chain.genesis };
  const first = await open(options);
  await importAll(first, chain.early);
  await first.close();
  const before = segmentBytes(options.datadir);
  expect(before).toBeGreaterThan(19e6);

  const db = await open(options);
  await importAll(db, chain.late);
  expect((await provedSlots(db))[0]).toBeGreaterThan(100);
  await db.close();
  expect(segmentBytes(options.datadir)).toBeLessThan(before / 4);
});

/** 100 full-size blocks, and a few small ones that finalize more than a day later. */
function finalizingChain() {
  const { genesis } = smallChain({ slots: 1 });
  const builder = new BlockBuilder(genesis);
  let tip = builder.genesisState;
  const burst = (first: number, count: number, proofBytes: number) => {
    const blocks = Array.from({ length: count }, (_, at) => {
      const { slot, block, justified: source } = tip;
      const vote = attestationOf({ slot, head: block, target: block, source }, [true, true, true]);
      const built = builder.build(
        tip,
        first + at,
        slot > 0 ? [vote] : [],
        Buffer.alloc(proofBytes),
      );
      tip = built.state;
      return built;
    });
    return [responseOf(blocks)];
  };
  const early = burst(1, 100, 200_000);
  // 150 squared past the finalized slot, so that the burst's first block can be justified.
  return { genesis, early, late: burst(99 + 150 ** 2, 400, 16) };
}
