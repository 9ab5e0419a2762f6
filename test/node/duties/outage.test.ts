import { expect, test } from "vitest";
import { INTERVAL_MS, INTERVALS_PER_SLOT } from "../../../src/index.js";
import { BitArray, SignedAggregatedAttestation, SignedBlock } from "../../../src/ssz.js";
import { clockAt, smallChain } from "../../support/chains.js";
import { engineOf, open, responseOf } from "../../support/engine.js";
import { sampled } from "../../support/sampled.js";

const VALIDATORS = 6;
const proof = Uint8Array.of(1);
const { genesis } = smallChain({ slots: 1, validators: VALIDATORS });

/** Three nodes with two validators each. Each node aggregates only its own votes. */
async function startNetwork() {
  let nowMs = genesis.genesisTime * 1000;
  const nodes = await Promise.all([0, 1, 2].map(() => open({ genesis, clock: () => nowMs })));
  async function play(slot: number, online: number) {
    for (let phase = 0; phase < INTERVALS_PER_SLOT; phase++) {
      nowMs = genesis.genesisTime * 1000 + (slot * INTERVALS_PER_SLOT + phase) * INTERVAL_MS;
      await Promise.all(nodes.map((db) => db.tick()));
      if (phase === 0 && slot % VALIDATORS < online) {
        const { block } = await nodes[slot % 3]!.buildBlock(slot);
        const ssz = SignedBlock.serialize({ block, proof: { proof } });
        await Promise.all(nodes.map((db) => db.importBlock(ssz)));
      }
      for (const [index, own] of phase === 2 ? nodes.entries() : []) {
        const voters = Array.from(
          { length: VALIDATORS },
          (_, at) => at % 3 === index && at < online,
        );
        const participants = BitArray.fromBoolArray(voters);
        const data = await own.attestationData(slot);
        const ssz = SignedAggregatedAttestation.serialize({ data, proof: { participants, proof } });
        await Promise.all(nodes.map((db) => db.submitAggregate(ssz)));
      }
    }
  }
  return { play, finalized: () => nodes[0]!.status().finalized.slot };
}

sampled([6, 12, 31, 70, 150])(
  "finality is back within 20 slots of an outage of %i",
  async (outage) => {
    const { play, finalized } = await startNetwork();
    const back = 10 + outage;
    for (let slot = 1; slot < back; slot++) await play(slot, slot < 10 ? VALIDATORS : 3);
    const stuckAt = finalized();
    expect(stuckAt).toBeLessThan(10);
    for (let slot = back; slot < back + 20; slot++) await play(slot, VALIDATORS);
    expect(finalized()).toBeGreaterThan(stuckAt);
  },
);

test("duties pause while a sync brings blocks, but not for a bare claim", async () => {
  const chain = smallChain({ slots: 60 });
  const db = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 100) });
  const answers: boolean[] = [];
  const note = () => void answers.push(db.shouldRunDuties());
  await db.syncFrom([chain.peer("claiming", () => note() ?? [])]);
  expect(new Set(answers.splice(0))).toEqual(new Set([true]));
  await db.syncFrom([chain.peer("honest", (blocks) => [responseOf(blocks)])], { onProgress: note });
  expect(new Set(answers)).toEqual(new Set([false]));
  expect(db.shouldRunDuties()).toBe(true);
});

sampled([false, true])(
  "duties pause all through a fast sync, with announcedOnly %s",
  async (announcedOnly) => {
    const chain = smallChain({ slots: 1500 });
    const db = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 1500) });
    const answers = new Set<boolean>();
    // Duties go by fork choice, which may be several commits ahead of `status`.
    const { forkChoice } = engineOf(db);
    const note = () => void (forkChoice.head.slot < 1400 && answers.add(db.shouldRunDuties()));
    const peer = chain.peer("honest", (blocks, { from }) => {
      if (announcedOnly && from > 500) note();
      return [responseOf(blocks)];
    });
    await db.syncFrom([peer], { announcedOnly, rangeSlots: 100, onProgress: note });
    expect(answers).toEqual(new Set([false]));
  },
);

test("the end of the chain is announced from a day before, once an hour, and when it comes", async () => {
  const warnings: string[] = [];
  const logger = { warn: (line: string) => void warnings.push(line), error() {} };
  let slot = 2 ** 18 - 21_601;
  const db = await open({ genesis, logger, clock: () => clockAt(genesis, slot)() });
  expect(db.chainEndNotice()).toBeUndefined();
  for (const left of [1000, 999, 0, -1, -2]) {
    slot = 2 ** 18 - left;
    await db.tick();
  }
  expect(warnings).toEqual(
    [/in under 2 h/, /in under 1 h/, /has ended/].map((text) => expect.stringMatching(text)),
  );
  expect(db.chainEndNotice()).toBe(warnings.at(-1));
});

const theirs = smallChain({ slots: 40 });

test.each([
  ["above the head", 30, (slot: number) => ({ slot, root: theirs.at(slot).root }), false],
  ["of another branch", 19, (slot: number) => ({ slot, root: theirs.at(30).root }), false],
  ["that is stored", 19, (slot: number) => ({ slot, root: theirs.at(slot).root }), true],
  ["whose slot has not begun", 4000, (slot: number) => ({ slot, root: theirs.tip.root }), true],
])("a trusted peer reports a finalized block %s", async (_, slot, blockAt, runsDuties) => {
  const db = await open({ genesis: theirs.genesis, clock: clockAt(theirs.genesis, 3700) });
  await db.importResponse(theirs.response(1, 20));
  await db.setPeerReports([{ peer: "bootnode", finalized: blockAt(slot) }]);
  expect(db.shouldRunDuties()).toBe(runsDuties);
});
