import { describe, expect, test } from "vitest";
import { TestSchemeSignedAttestation } from "../../../src/shared/ssz/containers.js";
import { backendOf, dumpTables } from "../../support/engine.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  byRoot,
  child,
  g,
  noVoters,
  ref,
  rejectedAs,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../../support/test-node.js";

const b2 = child(g, 2);
const at = (block: typeof unknownBlock, slot: number) => ({ root: block.root, slot });

test("each check on a vote gives its reason, ahead of all the later ones", async () => {
  const { db, add } = await startNode(3, {});
  await add(a1, a2, a3, b2);
  const before = await dumpTables(backendOf(db));
  // Validator 6 does not exist and slot 9 has not begun, so every vote breaks later rules too.
  const bad = (head: typeof unknownBlock, target = head, source = target, slot = 9) =>
    vote([6], head, { target, source, slot });
  const cases = {
    UNKNOWN_SOURCE_BLOCK: bad(unknownBlock),
    UNKNOWN_TARGET_BLOCK: bad(unknownBlock, unknownBlock, a2),
    UNKNOWN_HEAD_BLOCK: bad(unknownBlock, a1, a2),
    SOURCE_AFTER_TARGET: bad(a1, a2, a3),
    HEAD_OLDER_THAN_TARGET: bad(a1, a2, at(g, 1)),
    SOURCE_SLOT_MISMATCH: bad(at(a3, 4), at(a2, 3), at(a1, 2)),
    TARGET_SLOT_MISMATCH: bad(at(a3, 4), at(a2, 3), a1),
    HEAD_SLOT_MISMATCH: bad(at(a3, 4), b2, a1),
    SOURCE_NOT_ANCESTOR_OF_TARGET: bad(a3, b2, a1),
    TARGET_NOT_ANCESTOR_OF_HEAD: bad(b2, a1, g),
    HEAD_NOT_DESCENDANT_OF_FINALIZED: bad(b2, g, g, 1),
    ATTESTATION_SLOT_BEFORE_HEAD: bad(a3, g, g, 2),
    ATTESTATION_TOO_FAR_IN_FUTURE: bad(a3, g, g, 4),
    VALIDATOR_NOT_IN_STATE: bad(a3, g, g, 3),
  };
  for (const [code, cast] of Object.entries(cases)) {
    await expect(db.submitAggregate(aggregate(cast))).rejects.toMatchObject(rejectedAs(code));
    await expect(db.submitAttestation(single(cast))).rejects.toMatchObject(rejectedAs(code));
  }
  await expect(db.submitAggregate(aggregate(noVoters(vote([0], a3))))).rejects.toMatchObject(
    rejectedAs("EMPTY_AGGREGATION_BITS"),
  );
  await expect(db.submitAttestation(new Uint8Array(9))).rejects.toMatchObject(
    rejectedAs("DECODE_ERROR"),
  );
  expect(await dumpTables(backendOf(db))).toEqual(before);
  expect([...db.aggregates("pending"), ...db.drainSignatures()]).toEqual([]);
});

test("a vote for the next slot is accepted from the last interval of this one", async () => {
  const { db, time, voters } = await startNode(0, {});
  const early = aggregate(vote([0], g, { slot: 1 }));
  time.interval = 3;
  await expect(db.submitAggregate(early)).rejects.toMatchObject(
    rejectedAs("ATTESTATION_TOO_FAR_IN_FUTURE"),
  );
  time.interval = 4;
  await db.submitAggregate(early);
  expect(await voters("pendingVotes")).toEqual([0]);
});

describe("pools", () => {
  test("signatures drain once, by vote and validator, and change no vote", async () => {
    const { db, add, voters } = await startNode(1, {});
    await add(a1);
    for (const validator of [3, 1, 3]) {
      const ssz = Buffer.from(single(vote([validator], a1), validator));
      await db.submitAttestation(ssz);
      ssz.fill(0);
    }
    await db.submitAttestation(single(vote([2], a1)), { keepSignature: false });
    const short = {
      validatorIndex: 5n,
      data: vote([5], g).data,
      signature: new Uint8Array(424).fill(5),
    };
    await db.submitAttestation(TestSchemeSignedAttestation.serialize(short));

    const groups = db.drainSignatures();
    expect(groups.map(({ data }) => data.head.slot)).toEqual([1n, 0n]);
    expect(
      groups.map(({ signatures }) =>
        signatures.map(({ validator, signature }) => [validator, signature[0]]),
      ),
    ).toEqual([
      [
        [1, 1],
        [3, 3],
      ],
      [[5, 5]],
    ]);
    expect(db.drainSignatures()).toEqual([]);
    expect(await voters("pendingVotes")).toEqual([]);
  });

  test("a proof moves from pending to known with its votes", async () => {
    const { db, add, voters } = await startNode(1, {});
    await add(a1);
    await db.tick({ interval: 5 });
    await db.submitAggregate(aggregate(vote([1, 4], a1)));
    await db.tick({ interval: 8 });
    const pending = db.aggregates("pending");
    expect([pending.length, db.aggregates("known").length]).toEqual([1, 0]);
    await db.tick({ interval: 9 });
    expect([db.aggregates("pending"), db.aggregates("known")]).toEqual([[], pending]);
    expect([await voters("pendingVotes"), await voters("knownVotes")]).toEqual([[], [1, 4]]);
  });

  test.each([
    { entries: 2, bytes: 1e6 },
    { entries: 99, bytes: 8000 },
  ])("eviction at %o drops the oldest and leaves fork choice alone", async (limit) => {
    const { db, add, voters } = await startNode(2, {
      tuning: { aggregatePool: limit, signaturePool: limit },
    });
    const [loser, winner] = byRoot(a1, b2);
    await add(a1, b2);
    for (const validator of [0, 1, 2, 3, 4]) {
      const cast = vote([validator], validator < 3 ? loser : winner);
      await db.submitAggregate(aggregate(cast, new Uint8Array(2536)));
      await db.submitAttestation(single(cast));
    }
    await db.tick();
    expect(
      db.aggregates("known").map(({ proof }) => proof.participants.getSingleTrueBit()),
    ).toEqual([3, 4]);
    expect(db.drainSignatures()).toMatchObject([
      { signatures: [{ validator: 3 }, { validator: 4 }] },
    ]);
    expect(await voters("knownVotes")).toEqual([0, 1, 2, 3, 4]);
    expect(db.status().head).toEqual(ref(loser));
  });
});
