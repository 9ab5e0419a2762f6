import { expect, onTestFinished, test, vi } from "vitest";
import { type Database, VerityError } from "../../../src/index.js";
import {
  type Publisher,
  runValidators,
  type Signer,
  startNetwork,
  type ValidatorOptions,
} from "../../../src/net.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { containersOf } from "../../../src/ssz.js";
import { generateChain } from "../../../src/testing.js";
import { eventually, LOOPBACK, metricOf } from "../../net/support.js";
import { open } from "../../support/engine.js";

const SLOT_MS = 60_000;
const { genesis } = generateChain({ slots: 1, validators: 4, scheme: "leanvm", slotMs: SLOT_MS });
const working: Signer = {
  sign: () => new Uint8Array(1208),
  proveAggregate: () => Uint8Array.of(1),
  proveBlock: () => Uint8Array.of(1),
};

/** A node on a simulated clock. Its slots are so long that no real timer fires. */
async function startValidators(
  signer: Partial<Signer> = {},
  options: Partial<ValidatorOptions> = {},
) {
  const time = { interval: -10 };
  const log: string[] = [];
  const db = await open({
    genesis,
    allowVolatileSigning: true,
    trustWatermarks: false,
    clock: () => genesis.genesisTime * 1000 + (time.interval * SLOT_MS) / 5,
    logger: { warn: (line) => void log.push(line), error: (line) => void log.push(line) },
  });
  const sent = { block: 0, attestation: 0, aggregate: 0 };
  const network: Publisher = {
    publishBlock: (ssz) => db.importBlock(ssz).then(() => ++sent.block),
    publishAttestation: (ssz) => db.submitAttestation(ssz).then(() => ++sent.attestation),
    publishAggregate: (ssz) => db.submitAggregate(ssz).then(() => ++sent.aggregate),
  };
  const stop = new AbortController();
  const running = runValidators(db, network, {
    validators: [0, 1, 2, 3],
    signer: { ...working, ...signer },
    isAggregator: true,
    signal: stop.signal,
    ...options,
  });
  running.catch(() => {});
  onTestFinished(() => stop.abort());
  const tickTo = (interval: number) => {
    time.interval = interval;
    return db.tick();
  };
  /** Runs an interval, and waits until so many more messages of a kind are out. */
  const expectAt = async (interval: number, kind: keyof typeof sent, count: number) => {
    const before = sent[kind];
    await tickTo(interval);
    await vi.waitUntil(() => sent[kind] === before + count, { interval: 2, timeout: 60_000 });
  };
  return { db, network, log, sent, stop, running, time, tickTo, expectAt };
}

const markOf = (db: Database, validator: number, role: string) =>
  db.signing.export().watermarks.find((it) => it.validator === validator && it.role === role)?.slot;

test("proposes, attests and aggregates to finality, and reserves before it signs", async () => {
  const unreserved: unknown[] = [];
  const node = await startValidators({
    sign(validator, role, _, slot) {
      if (markOf(node.db, validator, role) !== slot) unreserved.push([validator, role, slot]);
      return new Uint8Array(1208);
    },
  });
  for (let slot = 1; slot <= 6; slot++) {
    await node.expectAt(5 * slot, "block", 1);
    await node.expectAt(5 * slot + 1, "attestation", 4);
    await node.expectAt(5 * slot + 2, "aggregate", 1);
    await node.tickTo(5 * slot + 4);
  }
  node.stop.abort();
  await node.running;
  expect(node.db.status()).toMatchObject({ head: { slot: 6 }, finalized: { slot: 3 } });
  expect([unreserved, node.log]).toEqual([[], []]);
});

test("a prover that hangs delays nothing else, and publishes nothing after the end", async () => {
  const [asked, proof] = [deferred(), deferred<Uint8Array>()];
  const node = await startValidators({
    proveBlock() {
      asked.resolve();
      return proof.promise;
    },
  });
  await node.tickTo(5);
  await asked.promise;
  await node.expectAt(6, "attestation", 4);
  await node.expectAt(7, "aggregate", 1);
  node.stop.abort();
  await node.running;
  proof.resolve(Uint8Array.of(1));
  await node.tickTo(10);
  await node.db.flush();
  expect([node.sent.block, markOf(node.db, 2, "proposal")]).toEqual([0, undefined]);
});

test("a transport that hangs does not hold up the end", async () => {
  const [node, sending] = [await startValidators(), deferred()];
  node.network.publishBlock = () => {
    sending.resolve();
    return new Promise(() => {});
  };
  await node.tickTo(5);
  await sending.promise;
  node.stop.abort();
  await expect(node.running).resolves.toBeUndefined();
});

test("a prover that is late is logged, and then given up", async () => {
  const asked = deferred();
  const node = await startValidators({
    proveBlock() {
      asked.resolve();
      return new Promise(() => {});
    },
  });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  await node.tickTo(5);
  await asked.promise;
  await vi.advanceTimersByTimeAsync(4 * SLOT_MS);
  expect(node.log).toEqual([
    expect.stringContaining("proposal of slot 1 is late"),
    expect.stringContaining("no answer in 4 slots"),
  ]);
});

test("a signer that fails costs only its own message, whatever it throws", async () => {
  const node = await startValidators({
    sign(validator) {
      if (validator === 1) throw new VerityError("CLOSED", "no key");
      return new Uint8Array(validator === 2 ? 2536 : 1208);
    },
  });
  await node.tickTo(5);
  await eventually(() => node.log).toEqual([
    "the proposal of slot 1 failed: the signer failed: no key",
  ]);
  await node.expectAt(6, "attestation", 2);
  await eventually(() => node.log[1]).toContain("attestation of slot 1 failed 2 times");
  await node.expectAt(7, "aggregate", 1);
});

test("rejects once another node is seen to use a key", async () => {
  const node = await startValidators({}, { validators: new Set([3]) });
  await node.tickTo(9);
  const vote = {
    validatorIndex: 3n,
    data: await node.db.attestationData(1),
    signature: new Uint8Array(1208),
  };
  await node.db.submitAttestation(containersOf("leanvm").SignedAttestation.serialize(vote));
  await node.tickTo(11);
  await expect(node.running).rejects.toMatchObject({ code: "KEY_IN_USE" });
  expect(node.sent.attestation).toBe(0);
});

test("refuses a clock that was set back, and mistakes in its options", async () => {
  const { db, network, stop, running, time, expectAt } = await startValidators();
  await expectAt(51, "attestation", 4);
  stop.abort();
  await running;
  const run = (options: object) =>
    runValidators(db, network, { validators: [0], signer: working, ...options });
  await expect(run({ validators: [4] })).rejects.toThrow("from 0 to 3");
  await expect(run({ signer: { sign() {} } })).rejects.toThrow("no function proveBlock");
  await expect(run({ aggregator: true })).rejects.toThrow("named aggregator");
  await expect(
    runValidators(db, {} as Publisher, { validators: [], signer: working }),
  ).rejects.toThrow("no function publishBlock");
  time.interval = 5;
  await expect(run({})).rejects.toMatchObject({ code: "CLOCK_SET_BACK" });
});

test.each(["db", "network"] as const)(
  "fills the metrics, and rejects when the %s closes",
  async (part) => {
    const db = await open({ genesis: { ...genesis, genesisTime: 2 ** 32, slotMs: 100 } });
    const network = await startNetwork(db, { listen: LOOPBACK });
    onTestFinished(() => network.close());
    expect(await network.metrics()).not.toContain("lean_validators_count");
    const running = runValidators(db, network, {
      validators: [0, 2],
      signer: working,
      isAggregator: true,
    });
    const refused = expect(running).rejects.toMatchObject({ code: "CLOSED" });
    const text = await network.metrics();
    expect([metricOf(text, "lean_validators_count"), metricOf(text, "lean_is_aggregator")]).toEqual(
      [2, 1],
    );
    await { db, network }[part].close();
    await refused;
  },
);
