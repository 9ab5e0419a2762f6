import { expect } from "vitest";
import { Random } from "../../src/main/testing/generate/random.js";
import { sameBytes, toHex } from "../../src/shared/bytes.js";
import { joinSignedBlock } from "../../src/shared/ssz/block-bytes.js";
import { Block, SignedBlock, State, StateDiff } from "../../src/shared/ssz/containers.js";
import { Layout } from "../../src/shared/ssz/layout.js";
import { joinState, splitDiff, splitState } from "../../src/shared/ssz/state-bytes.js";
import { decodeSsz, type SszCodec } from "../../src/shared/ssz/values.js";
import { decodeBlock } from "../../src/shared/tasks/slab-block-layout.js";
import { check, pick } from "./support/cases.js";
import { mutate, unlessRefused } from "./support/mutate.js";
import { Scenario } from "./support/scenario.js";

const { steps, reference } = new Scenario(new Random("corpus"), { slots: 20 });
const blocks = steps.flatMap((step) => (step.kind === "blocks" ? step.blocks : []));
const states = [...reference.blocks.values()].map(({ state }) => state.serialize());
const diffs = states.map((ssz) =>
  StateDiff.serialize({ ...State.deserialize(ssz), baseBlockRoot: new Uint8Array(32) }),
);
const plan = { quick: 3000, soak: 50_000, unit: "inputs" };

/** Our reader must accept exactly what the SSZ library does, and give the same bytes back. */
function expectAgreement<T>(type: SszCodec<T>, bytes: Buffer, roundTrip: () => Uint8Array) {
  const value = unlessRefused(() => decodeSsz(type, bytes));
  const encoded = unlessRefused(roundTrip);
  expect(encoded && sameBytes(encoded, bytes)).toBe(value && true);
  return value;
}

check("a mutated block is read and hashed as the SSZ library does it", plan, (random) => {
  const bytes = mutate(random, pick(random, blocks));
  const value = expectAgreement(SignedBlock, bytes, () => {
    const { header, body, aggregate } = decodeBlock(bytes);
    return joinSignedBlock(header, body, aggregate);
  });
  if (value) expect(decodeBlock(bytes).root).toBe(toHex(Block.hashTreeRoot(value.block)));
});

check("a mutated state is read as the SSZ library reads it", plan, (random) => {
  const bytes = mutate(random, pick(random, states));
  expectAgreement(State, bytes, () => joinState(splitState(bytes)));
});

check("a mutated state diff is read as the SSZ library reads it", plan, (random) => {
  const bytes = mutate(random, pick(random, diffs));
  expectAgreement(StateDiff, bytes, () => new Layout(StateDiff).join(splitDiff(bytes)));
});
