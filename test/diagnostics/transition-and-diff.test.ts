import fc from "fast-check";
import { expect, test } from "vitest";
import {
  decodeAny,
  diffStates,
  encodeGossip,
  fetchState,
  toHex,
  traceTransition,
} from "../../src/index.js";
import { encodeErrorChunk } from "../../src/shared/wire/chunks.js";
import { AggregatedAttestation, BitArray, Block, SignedBlock, State } from "../../src/ssz.js";
import { checkpointOf, smallChain } from "../support/chains.js";
import { responseOf } from "../support/engine.js";
import { listen } from "../support/http.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  altered,
  child,
  justify,
  single,
  startNode,
  vote,
} from "../support/test-node.js";

const chain = [a1, a2, a3];
for (let slot = 4; slot <= 9; slot++) chain.push(child(chain.at(-1)!, slot));
const at = (slot: number) => chain[slot - 1]!;

/** Slot 2 is justified in it, and slot 1 finalized. */
async function stateAt9() {
  const { db, add } = await startNode(10, {});
  await add(...chain);
  return { db, add, pre: (await db.getState(9))!.ssz };
}

test("each attestation is reported with the first rule that skips it, or with what it did", async () => {
  const { db, add, pre } = await stateAt9();
  const foreign = (slot: number) => ({ slot, root: `0x${"ee".repeat(32)}` as const });
  const cast = (source: any, target: any, head = at(9) as any, voters = [0]) =>
    vote(voters, head, { source, target });
  const block = child(
    at(9),
    10,
    cast(at(3), at(4)),
    cast(a1, a2),
    cast(foreign(2), at(3)),
    cast(a2, foreign(3)),
    cast(a2, at(3), foreign(9)),
    cast(a2, at(8)),
    cast(a2, at(4), at(9), [0, 1, 2]),
    cast(a2, at(3), at(9), [0, 1, 2, 3, 4]),
  );
  const trace = traceTransition(pre, block.ssz);
  expect(
    trace.attestations.map(({ outcome, rule, targetVotes }) => [outcome, rule ?? targetVotes]),
  ).toEqual([
    ["skipped", "SOURCE_NOT_JUSTIFIED"],
    ["skipped", "TARGET_ALREADY_JUSTIFIED"],
    ["skipped", "SOURCE_NOT_ON_CHAIN"],
    ["skipped", "TARGET_NOT_ON_CHAIN"],
    ["skipped", "HEAD_NOT_ON_CHAIN"],
    ["skipped", "TARGET_NOT_JUSTIFIABLE"],
    ["counted", 3],
    ["finalized", 5],
  ]);
  expect(trace).toMatchObject({
    error: undefined,
    post: { justified: { slot: 3 }, finalized: { slot: 2 } },
  });
  await add(block);
  expect(trace.post!.ssz).toEqual((await db.getState(10))!.ssz);

  const backwards = child(at(9), 10, justify(a2, at(5)), cast(at(5), at(4)));
  expect(traceTransition(pre, backwards.ssz).attestations).toMatchObject([
    { outcome: "justified" },
    { rule: "TARGET_NOT_AFTER_SOURCE" },
  ]);
});

test("a block gets the reason that an import gives, and a post-state where there is one", async () => {
  const { db, pre } = await stateAt9();
  const good = child(at(9), 10, vote([0], at(9), { source: a2, target: at(3) }));
  const [counted] = SignedBlock.deserialize(good.ssz).block.body.attestations;
  const tooFar = vote([0], at(9), { source: a2, target: { ...at(9), slot: 99 } });
  const cases = [
    [{ stateRoot: new Uint8Array(32) }, true, ["counted"]],
    [{ body: { attestations: [counted!, counted!] } }, true, ["counted", "counted"]],
    [{ proposerIndex: 0n }, false, ["unprocessed"]],
    [{ slot: 2n ** 20n }, false, ["unprocessed"]],
    [{ body: { attestations: [counted!, tooFar] } }, false, ["counted", "unprocessed"]],
  ] as const;
  for (const [changes, hasPost, outcomes] of cases) {
    const ssz = altered(good, changes as any);
    const { error, post, attestations } = traceTransition(pre, ssz);
    await expect(db.importBlock(ssz)).rejects.toMatchObject(error!);
    expect([post !== undefined, attestations.map(({ outcome }) => outcome)]).toEqual([
      hasPost,
      outcomes,
    ]);
    if (post) expect(toHex(State.hashTreeRoot(State.deserialize(post.ssz)))).toBe(post.root);
  }
  const unsigned = Block.serialize(SignedBlock.deserialize(good.ssz).block);
  expect(traceTransition(pre, unsigned)).toEqual(traceTransition(pre, good.ssz));
});

test("a state whose header has its root filled in works as a pre-state, and equals ours", async () => {
  const { pre } = await stateAt9();
  const value = State.deserialize(pre);
  value.latestBlockHeader.stateRoot = State.hashTreeRoot(value);
  const filled = State.serialize(value);
  expect(traceTransition(filled, child(at(9), 10).ssz).error).toBeUndefined();
  expect(diffStates(filled, pre).same).toBe(true);
  const asked: string[] = [];
  const url = await listen(
    (request, response) => void response.end(asked.push(request.url!) && filled),
  );
  for (const path of ["", "/lean/v0/", "/node/lean/v0/states/9/"])
    expect(diffStates(await fetchState(url + path), pre).same).toBe(true);
  expect(asked).toEqual([
    "/lean/v0/states/finalized",
    "/lean/v0/states/finalized",
    "/node/lean/v0/states/9",
  ]);
});

test("a pre-state's broken tallies reject the block, after the rules of its header", async () => {
  const value = State.deserialize((await stateAt9()).pre);
  const codeOf = (slot = 10) => {
    // The block must name the changed state, or its parent would be wrong.
    const pre = State.serialize({
      ...value,
      latestBlockHeader: {
        ...value.latestBlockHeader,
        stateRoot: SignedBlock.deserialize(at(9).ssz).block.stateRoot,
      },
    });
    return traceTransition(pre, slot === 10 ? child(at(9), 10).ssz : at(slot).ssz).error?.code;
  };
  value.justificationsRoots = [new Uint8Array(32)];
  value.justificationsValidators = BitArray.fromBitLen(1);
  expect(codeOf()).toBe("JUSTIFICATION_VOTES_LENGTH_MISMATCH");
  expect(codeOf(9)).toBe("BLOCK_SLOT_NOT_IN_FUTURE");
  value.justificationsValidators = BitArray.fromBitLen(value.validators.length);
  expect(codeOf()).toBe("ZERO_HASH_JUSTIFICATION_ROOT");
});

test("differences are named by path, and long lists are cut short", async () => {
  const { pre } = await stateAt9();
  const other = State.deserialize(pre);
  other.latestJustified.slot = 2n ** 64n - 1n;
  other.historicalBlockHashes[7] = new Uint8Array(32);
  other.historicalBlockHashes.push(...Array(20).fill(new Uint8Array(32)));
  other.justifiedSlots.set(3, true);
  other.validators[4]!.index = 9n;
  const zero = toHex(new Uint8Array(32));
  expect(diffStates(pre, State.serialize(other), { limit: 2 })).toEqual({
    same: false,
    differences: [
      { path: "latest_justified.slot", a: "2", b: "18446744073709551615" },
      { path: "historical_block_hashes.length", a: "9", b: "29" },
      { path: "historical_block_hashes[7]", a: at(7).root, b: zero },
      { path: "historical_block_hashes[9]", a: null, b: zero },
      { path: "justified_slots[3]", a: "0", b: "1", meaning: "slot 5" },
      { path: "validators[4].index", a: "4", b: "9" },
    ],
    omitted: { historical_block_hashes: 19 },
  });
});

test("the bits that differ are exactly those of a plain comparison", async () => {
  const base = State.deserialize((await stateAt9()).pre);
  const withBits = (bits: boolean[]) =>
    State.serialize({ ...base, justifiedSlots: BitArray.fromBoolArray(bits) });
  const flips = fc.uniqueArray(fc.nat(1100), { maxLength: 4 });
  fc.assert(
    fc.property(fc.nat(1100), fc.nat(1100), flips, (lengthA, lengthB, flipped) => {
      const a = Array.from({ length: lengthA }, (_, index) => index % 3 === 0);
      const b = Array.from(
        { length: lengthB },
        (_, index) => (index % 3 === 0) !== flipped.includes(index),
      );
      const expected = [...(lengthA > lengthB ? a : b).keys()].filter(
        (index) => a[index] !== b[index],
      );
      const paths = diffStates(withBits(a), withBits(b), { limit: 2000 }).differences.map(
        ({ path }) => path,
      );
      expect(paths.filter((path) => !path.endsWith(".length"))).toEqual(
        expected.map((index) => `justified_slots[${index}]`),
      );
    }),
    { seed: 24, numRuns: 60 },
  );
});

test("each kind of bytes is recognized, and others are refused with the types tried", async () => {
  const { pre } = await stateAt9();
  const kinds = {
    SignedBlock: a2.ssz,
    Block: Block.serialize(SignedBlock.deserialize(a2.ssz).block),
    State: pre,
    SignedAttestation: single(vote([1], a1)),
    SignedAggregatedAttestation: aggregate(vote([1, 2], a1)),
    AggregatedAttestation: AggregatedAttestation.serialize(vote([1, 2], a1)),
  };
  for (const [type, ssz] of Object.entries(kinds)) {
    expect(decodeAny(ssz)).toMatchObject({ encoding: "ssz", values: [{ type }] });
    const scheme = ["State", "SignedAttestation"].includes(type) ? "leansig" : undefined;
    expect(decodeAny(encodeGossip(ssz))).toEqual({
      encoding: "gossip",
      values: [{ type, scheme, ssz: Buffer.from(ssz) }],
    });
  }
  const response = Buffer.concat([responseOf([a1, a2]), encodeErrorChunk("SERVER_ERROR", "oh")]);
  expect(decodeAny(response)).toMatchObject({
    values: { length: 2 },
    error: { code: "SERVER_ERROR" },
  });
  expect(() => decodeAny(responseOf([a1, a2]).subarray(0, -1))).toThrow("after 1 whole chunks");
  expect(() => decodeAny(Buffer.from("{}"))).toThrow(
    /It is text.*response.*SignedBlock.*Block.*State.*SignedAttestation.*gossip/s,
  );
  for (const sizeBytes of [560, 1344, 2672]) {
    const text = "é{}\r\n".repeat(sizeBytes);
    for (const bytes of [
      Buffer.from(text),
      Buffer.from(`\ufeff${"{}".repeat(sizeBytes)}`, "utf16le"),
    ])
      expect(() => decodeAny(bytes.subarray(0, sizeBytes))).toThrow("It is text");
    expect(() => decodeAny(Buffer.alloc(sizeBytes, "1f8b080000000000", "hex"))).toThrow(
      "It is gzipped",
    );
    expect(decodeAny(Buffer.alloc(sizeBytes)).values[0]?.type).toMatch(/SignedAttestation$/);
  }
});

test("two chains share their last common block, also if it lies before a checkpoint", async () => {
  const { db } = await stateAt9();
  const fork = child(at(3), 6);
  const other = await startNode(10, {});
  await other.add(a1, a2, a3);
  const ref = ({ slot, root }: any) => ({ slot, root });
  expect(await db.compareChain(other.db)).toMatchObject({
    same: false,
    shared: ref(a3),
    a: { next: ref(at(4)) },
    b: { next: null },
  });
  await other.add(fork);
  const synced = await startNode(10, { checkpoint: await checkpointOf(db, 9) });
  expect(await synced.db.compareChain(other.db)).toEqual({
    same: false,
    shared: ref(a3),
    a: { next: ref(at(4)), head: ref(at(9)) },
    b: { next: ref(fork), head: ref(fork) },
  });
  expect(await db.compareChain(synced.db)).toMatchObject({ same: true, shared: ref(at(9)) });
  expect((await db.compareChain(await smallChain({ slots: 3 }).engine())).shared).toBeNull();
});

test("a slot without a block is missed, still to come, or before the checkpoint", async () => {
  const { db, add } = await startNode(8, {});
  const [side, a5] = [child(a2, 4), child(a3, 5, vote([0, 1, 2, 3], a3))];
  await add(a1, a2, a3, side, a5);
  const synced = await startNode(8, { checkpoint: await checkpointOf(db, 3) });
  expect(await db.explainSlot(3)).toBeUndefined();
  expect(await db.explainSlot(4)).toEqual({
    reason: "missed",
    message: expect.stringMatching(`validator 4; .*${side.root}`),
  });
  const others = await Promise.all([
    db.explainSlot(8),
    db.explainSlot(9),
    synced.db.explainSlot(2),
  ]);
  expect(others.map((why) => why?.reason)).toEqual(["after-head", "future", "before-checkpoint"]);
});
