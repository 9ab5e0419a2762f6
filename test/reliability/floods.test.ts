import { BitArray } from "@chainsafe/ssz";
import { expect, it } from "vitest";
import type { Database } from "../../src/main/database/database.js";
import { DEFAULT_SIGNATURE_POOL } from "../../src/main/engine/fork-choice/vote-pools.js";
import { BufferPool } from "../../src/main/engine/pool/buffer-pool.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { MIB } from "../../src/shared/constants.js";
import { HEADER } from "../../src/shared/ssz/block-bytes.js";
import { SignedAggregatedAttestation, SignedAttestation } from "../../src/shared/ssz/containers.js";
import { allocateAligned } from "../../src/shared/threads/shared-memory.js";
import { decodeResponse } from "../../src/shared/wire/chunks.js";
import { encodeBlocksByRangeRequest } from "../../src/shared/wire/requests.js";
import { importAll } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { watchMemory } from "../support/memory.js";
import { check, scaled } from "./support/cases.js";
import { withDatabase } from "./support/database.js";

const PROOF_BYTES = 190_000;
const chain = generateChain({ slots: 100, proofBytes: PROOF_BYTES });
const { genesis } = chain;
const [firstBlock] = chain.blocks();
/** The default in the soak. The other pools always have their default sizes. */
const SIGNATURES = scaled(4096, DEFAULT_SIGNATURE_POOL.entries);
const tuning = { signaturePool: { ...DEFAULT_SIGNATURE_POOL, entries: SIGNATURES } };
const plan = { quick: 1, soak: 1, unit: "messages" };

async function voteAt(db: Database, slot: number) {
  return { ...(await db.attestationData(0)), slot: BigInt(slot) };
}

/** `filling` messages fill the pool. As many again, and more, add nothing. */
function checkFlood(
  name: string,
  filling: number,
  send: (db: Database, random: Random, count: number) => Promise<unknown>,
  held: (db: Database) => number,
) {
  check(`a flood of ${name} leaves memory flat`, plan, (random) =>
    withDatabase({ genesis, tuning }, async (db) => {
      const measure = watchMemory();
      let count = 0;
      while (count < filling) await send(db, random, count++);
      const before = await measure();
      while (count < filling * scaled(2, 4)) await send(db, random, count++);
      expect((await measure()).total - before.total).toBeLessThan(8 * MIB);
      expect(held(db)).toBeGreaterThan(filling / 4);
      return count;
    }),
  );
}

checkFlood(
  "signatures",
  SIGNATURES,
  async (db, random, count) => {
    const message = {
      validatorIndex: 0n,
      data: await voteAt(db, count),
      signature: random.bytes(2536),
    };
    await db.submitAttestation(SignedAttestation.serialize(message));
  },
  (db) => db.drainSignatures().length,
);

checkFlood(
  "pending and known aggregates",
  400,
  async (db, random, count) => {
    const proof = {
      participants: BitArray.fromBoolArray([true]),
      proof: random.bytes(PROOF_BYTES),
    };
    await db.submitAggregate(
      SignedAggregatedAttestation.serialize({ data: await voteAt(db, count), proof }),
    );
    if (count % 400 === 199) await db.proposalHead(db.currentSlot());
  },
  (db) => Math.min(db.aggregates("pending").length, db.aggregates("known").length),
);

checkFlood(
  "blocks without a parent",
  256,
  (db, random) => {
    const ssz = Buffer.from(firstBlock!.ssz);
    random.bytes(32).copy(ssz, 8 + HEADER.parentRoot);
    return db.importBlock(ssz);
  },
  (db) => db.missingRoots().length,
);

/** Two hundred readers each take one chunk of the whole chain, and read no further. */
async function stallReaders(db: Database) {
  const request = encodeBlocksByRangeRequest(1, 100);
  const readers = Array.from({ length: 200 }, () =>
    db.serve.blocksByRange(request)[Symbol.asyncIterator](),
  );
  const firstChunks = await Promise.all(readers.map((reader) => reader.next()));
  const codes = firstChunks.flatMap(({ value }) =>
    [...decodeResponse(value)].map(({ code }) => code),
  );
  expect(codes.filter((code) => code === 0)).toHaveLength(32);
  return readers;
}

/** Each reader that is served holds three pages of 4 MiB. The range has seven. */
const PAGES_BYTES = 32 * 3 * 4 * MIB;

check(
  "stalled readers of a range hold a few blocks each",
  { ...plan, unit: "readers", tags: "long" },
  () =>
    withDatabase({ genesis, datadir: scratchFolder(), serveAllProofs: true }, async (db) => {
      await importAll(db, chain.response());
      const measure = watchMemory();
      const before = await measure();
      const unsharedGrowth = async () => (await measure()).unshared - before.unshared;
      let count = 0;
      // The pool keeps the pages of the first round, and the second must make do with them.
      for (let round = 0; round < 2; round++) {
        const readers = await stallReaders(db);
        // The chunk in hand, with slack. The range has a hundred.
        expect(await unsharedGrowth()).toBeLessThan(32 * 40 * PROOF_BYTES);
        for (const reader of readers) await reader.return?.();
        await expect.poll(unsharedGrowth, { timeout: 60_000 }).toBeLessThan(8 * MIB);
        expect((await measure()).sharedMade).toBeLessThanOrEqual(PAGES_BYTES);
        count += readers.length;
      }
      return count;
    }),
);

it("the measure sees both kinds of shared memory, for as long as they are held", async () => {
  const measure = watchMemory();
  const held = [new BufferPool().take(16 * MIB), allocateAligned(32 * MIB)];
  expect((await measure()).shared).toBe(48 * MIB);
  held.length = 0;
  expect(await measure()).toMatchObject({ shared: 0, sharedMade: 48 * MIB });
});
