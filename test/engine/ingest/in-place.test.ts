import { expect, test, vi } from "vitest";
import { withProof } from "../../../src/main/testing/bench/read-input.js";
import { Random } from "../../../src/main/testing/generate/random.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { MIB } from "../../../src/shared/constants.js";
import { encodeChunk, encodeRequest } from "../../../src/shared/wire/chunks.js";
import { generateChain } from "../../../src/testing.js";
import { engineOf, importAll, open } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";

const chain = generateChain({ slots: 300, validators: 4, proofBytes: 0 });
const compressedChunk = (ssz: Uint8Array) => Buffer.concat([Buffer.of(0), encodeRequest(ssz)]);

/** With slabs of 1 MiB a buffer has 32 KiB of headroom, which some proofs exceed, and zeros outgrow. */
function blocksOf(random: Random, oddShare: number) {
  return [...chain.blocks()].map(({ root, ssz: plain }) => {
    const isOdd = random.fraction() < oddShare;
    const length = random.integer(1, isOdd ? 70_000 : 14_000);
    const isZeros = isOdd && random.fraction() < 0.5;
    const ssz = withProof(plain, isZeros ? Buffer.alloc(length) : random.bytes(length));
    return { root, ssz, chunk: isOdd ? compressedChunk(ssz) : encodeChunk(0, ssz) };
  });
}

test.each([0, 0.01, 0.3])(
  "blocks are stored whole, with a share of %d that may not fit in place",
  async (share) => {
    const blocks = blocksOf(new Random(`in place ${share}`), share);
    const tuning = { slabBytes: MIB };
    const db = await open({ genesis: chain.genesis, datadir: scratchFolder(), workers: 2, tuning });
    const acquire = vi.spyOn(engineOf(db).slabs, "acquire");
    await importAll(db, [Buffer.concat(blocks.map(({ chunk }) => chunk))]);
    const stored = await Promise.all(blocks.map(({ root }) => db.getBlock(root)));
    expect(stored.map((block) => sha256(block!.ssz!))).toEqual(
      blocks.map(({ ssz }) => sha256(ssz)),
    );
    const slabs: Buffer[] = await Promise.all(acquire.mock.results.map(({ value }) => value));
    const isAnyUsed = slabs.some((slab) => slab.readUInt32LE(0) > 0);
    if (share !== 0.01) expect(isAnyUsed).toBe(share > 0);
  },
);

test("blocks are committed while their source is silent", async () => {
  const chunks = blocksOf(new Random("silent"), 0).map(({ chunk }) => chunk);
  const db = await open({ genesis: chain.genesis, datadir: scratchFolder() });
  const committed = deferred();
  async function* source() {
    yield Buffer.concat(chunks.slice(0, 3));
    await committed.promise;
    expect(db.status().head.slot).toBe(3);
    yield Buffer.concat(chunks.slice(3));
  }
  const result = await db.importResponse(source(), { onProgress: () => committed.resolve() });
  expect([result.failure, result.imported]).toEqual([undefined, 300]);
});
