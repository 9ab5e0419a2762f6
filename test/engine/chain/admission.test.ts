import { describe, expect, test } from "vitest";
import { fromHex } from "../../../src/shared/bytes.js";
import {
  type AggregatedAttestation,
  AttestationData,
  Block,
  SignedAttestation,
  SignedBlock,
} from "../../../src/shared/ssz/containers.js";
import { responseOf } from "../../support/engine.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  altered,
  child,
  g,
  genesis,
  noVoters,
  ref,
  rejectedAs,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";
import { digestOf } from "./picky-verifier.mjs";

const verifier = new URL("./picky-verifier.mjs", import.meta.url);

const claimOf = ({ aggregationBits, data }: AggregatedAttestation) => ({
  publicKeys: aggregationBits
    .getTrueBitIndexes()
    .map((at) => genesis.validators[at]?.attestationPublicKey),
  message: AttestationData.hashTreeRoot(data),
  slot: data.slot,
});

/** Gives the block the one proof that the verifier accepts for the protocol's statement. */
function proved(ssz: Uint8Array) {
  const { block } = SignedBlock.deserialize(ssz);
  const proposal = {
    publicKeys: [genesis.validators[Number(block.proposerIndex)]?.proposalPublicKey],
    message: Block.hashTreeRoot(block),
    slot: block.slot,
  };
  const proof = digestOf("block", [...block.body.attestations.map(claimOf), proposal]);
  return SignedBlock.serialize({ block, proof: { proof } });
}

describe.each([0, 2])("with %i workers", (workers) => {
  test("the verifier gets the protocol's statement, and its no is final", async () => {
    const { db } = await startNode(3, { workers, verifier });
    const endless = vote([4], g);
    endless.data.slot = 2n ** 64n - 1n;
    const block = child(g, 1, vote([5, 0, 2], g), endless);
    await expect(db.importBlock(block.ssz)).rejects.toMatchObject(
      rejectedAs("INVALID_BLOCK_PROOF"),
    );
    expect(await db.getHeader(block.root)).toBeUndefined();
    expect(await db.importBlock(proved(block.ssz))).toMatchObject({ status: "imported" });

    const [many, one] = [vote([1, 3], block), vote([2], block)];
    await expect(db.submitAggregate(aggregate(many))).rejects.toMatchObject(
      rejectedAs("INVALID_SIGNATURE"),
    );
    await expect(db.submitAttestation(single(one))).rejects.toMatchObject(
      rejectedAs("INVALID_SIGNATURE"),
    );
    expect([...db.aggregates("pending"), ...db.drainSignatures()]).toEqual([]);
    await db.submitAggregate(aggregate(many, digestOf("aggregate", [claimOf(many)])));
    const signature = Buffer.alloc(2536, digestOf("attestation", [claimOf(one)]));
    await db.submitAttestation(
      SignedAttestation.serialize({ validatorIndex: 2n, data: one.data, signature }),
    );
    expect([...db.aggregates("pending"), ...db.drainSignatures()]).toHaveLength(2);
  });

  test("a verifier that throws does not blame the block", async () => {
    const { db } = await startNode(1, { workers, verifier });
    await expect(db.importBlock(altered(a1, {}, new Uint8Array()))).rejects.toMatchObject(
      rejectedAs("VERIFIER_FAILED"),
    );
  });

  test("a block with many faults gets the first reason, alone or in a response", async () => {
    const { db } = await startNode(0, { workers, verifier });
    const stranger = vote([6], g);
    const body = (...attestations: AggregatedAttestation[]) => ({ body: { attestations } });
    const nine = Array.from({ length: 9 }, (_, slot) => vote([0], g, { slot }));
    let faults: Partial<Block> = { stateRoot: new Uint8Array(32) };
    const plus = (more: Partial<Block>) => {
      faults = { ...faults, ...more };
      return altered(a1, faults);
    };
    // From the last check to the first, each with the faults of those before.
    const cases = {
      STATE_ROOT_MISMATCH: proved(plus({})),
      TOO_MANY_ATTESTATION_DATA: proved(plus(body(...nine))),
      WRONG_PROPOSER: proved(plus({ proposerIndex: 2n })),
      BLOCK_SLOT_NOT_IN_FUTURE: proved(plus({ slot: 0n })),
      INVALID_BLOCK_PROOF: plus({}),
      PROPOSER_INDEX_OUT_OF_RANGE: plus({ proposerIndex: 6n }),
      VALIDATOR_INDEX_OUT_OF_RANGE: plus(body(stranger)),
      EMPTY_AGGREGATION_BITS: plus(body(noVoters(vote([0], a1)), stranger)),
      DUPLICATE_ATTESTATION_DATA: plus(body(noVoters(stranger), stranger)),
      BLOCK_TOO_FAR_IN_FUTURE: plus({ slot: 2n }),
      BLOCK_SLOT_GAP_TOO_LARGE: plus({ slot: 2n ** 18n + 1n }),
      UNKNOWN_PARENT_BLOCK: plus({ parentRoot: fromHex(unknownBlock.root) }),
    };
    for (const [code, ssz] of Object.entries(cases)) {
      await expect(db.importBlock(ssz, { wait: false })).rejects.toMatchObject(rejectedAs(code));
      expect((await db.importResponse([responseOf([{ ssz }])])).failure).toMatchObject({ code });
    }
    expect(await db.getForkChoiceTree()).toHaveLength(1);
  });

  test("a block may be one slot ahead of the clock, with no tick run", async () => {
    const { db, time, add } = await startNode(0, { workers });
    time.interval = 4;
    await add(a1);
    await expect(add(a2)).rejects.toMatchObject(rejectedAs("BLOCK_TOO_FAR_IN_FUTURE"));
    time.interval = 5;
    await add(a2);
    expect(db.status()).toMatchObject({ head: ref(a2), interval: 0 });
  });

  test.each(["alone", "in a response"])(
    "blocks wait for an ancestor that comes %s",
    async (how) => {
      const { db } = await startNode(3, { workers });
      const lent = Buffer.from(a3.ssz);
      expect(await db.importBlock(lent)).toEqual({
        ...ref(a3),
        status: "waiting",
        missingRoot: a2.root,
      });
      lent.fill(0);
      expect(await db.importBlock(a2.ssz)).toMatchObject({ missingRoot: a1.root });
      expect(await db.importBlock(a3.ssz)).toMatchObject({ missingRoot: a1.root });
      expect(db.missingRoots()).toEqual([a1.root]);
      expect(await db.getHeader(a3.root)).toBeUndefined();
      await (how === "alone" ? db.importBlock(a1.ssz) : db.importResponse([responseOf([a1])]));
      expect(db.status().head).toEqual(ref(a3));
      expect(db.missingRoots()).toEqual([]);
    },
  );

  test("a waiting copy with a bad proof does not shut out the real block", async () => {
    const { db } = await startNode(3, { workers, verifier });
    for (const ssz of [a2.ssz, proved(a2.ssz), a3.ssz, proved(a1.ssz)]) await db.importBlock(ssz);
    expect(db.status().head).toEqual(ref(a2));
  });
});

test.each([
  { entries: 1, bytes: 1e6 },
  { entries: 99, bytes: a2.ssz.length + 1 },
])("a waiting pool full at %o forgets its oldest block", async (waitingPool) => {
  const { db, add } = await startNode(3, { tuning: { waitingPool } });
  await db.importBlock(a3.ssz);
  await db.importBlock(a2.ssz);
  await add(a1);
  expect(db.status().head).toEqual(ref(a2));
});

test("a block too large for the waiting pool is refused, and not said to wait", async () => {
  const { db } = await startNode(3, { tuning: { waitingPool: { entries: 9, bytes: 10 } } });
  await expect(db.importBlock(a2.ssz)).rejects.toMatchObject(rejectedAs("UNKNOWN_PARENT_BLOCK"));
  expect(db.missingRoots()).toEqual([]);
});
