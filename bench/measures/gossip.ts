// What a validator's main loop waits for: a block amid a backlog of votes, and building one.
import { BitArray } from "@chainsafe/ssz";
import type { Database } from "../../src/index.js";
import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import { type Contestant, milliseconds, race, timed } from "../../src/main/testing/bench/race.js";
import { attestationDataOf } from "../../src/shared/ssz/attestation-data.js";
import { SignedAggregatedAttestation, SignedAttestation } from "../../src/shared/ssz/containers.js";
import { generateChain } from "../../src/testing.js";
import { withEngine } from "../harness/engine.js";
import { type Context, type Findings, inFolder, type Measure, ratio } from "../harness/measure.js";
import { piecesOf, take, tinyChain } from "../harness/workload.js";
import { stepsFor } from "../stand-ins/burn.js";

const VERIFY_MS = 20;
const WARM_UP_BLOCKS = 3;
const SIGNATURE_BYTES = 2536;
/** Both chains stop this far short of a snapshot, at slot 1,000 for the young one. */
const BUILD_ROUNDS = 24;
const FIRST_SNAPSHOT_SLOT = 1024;

/** Resolves once the workers are busy with the votes, with a way to count those still queued. */
async function queueVotes(db: Database): Promise<() => number> {
  const data = await db.attestationData(db.status().head.slot);
  const signature = new Uint8Array(SIGNATURE_BYTES);
  let queued = db.validatorCount;
  const verdicts = Array.from({ length: queued }, (_, index) => {
    const vote = SignedAttestation.serialize({ validatorIndex: BigInt(index), data, signature });
    return db.receiveGossip("attestation", vote).finally(() => queued--);
  });
  const { verdict, message } = await Promise.race(verdicts);
  if (verdict !== "accept") throw new Error(`a vote was not accepted: ${message}`);
  return () => queued;
}

async function blockAmidVotes(context: Context): Promise<Findings> {
  const { queuedVotes } = context.sizes;
  const chain = generateChain({ slots: WARM_UP_BLOCKS + 1, validators: queuedVotes + 1 });
  const blocks = [...chain.blocks()];
  const verifier = new URL(
    `../stand-ins/verifier.js?steps=${stepsFor(VERIFY_MS)}`,
    import.meta.url,
  );
  let fewestQueued = queuedVotes;
  const importing =
    (isLoaded: boolean): Contestant =>
    () =>
      inFolder(context, (datadir) =>
        withEngine(context, { datadir, genesis: chain.genesis, verifier }, async (db) => {
          let elapsedMs = 0;
          for (const { slot, ssz } of blocks) {
            const queued = isLoaded && slot > WARM_UP_BLOCKS ? await queueVotes(db) : undefined;
            elapsedMs = await timed(() => db.receiveGossip("block", ssz));
            if (queued) fewestQueued = Math.min(fewestQueued, queued());
          }
          if (db.status().head.slot !== blocks.length) throw new Error("a block was refused");
          return { elapsedMs };
        }),
      );
  const contestants = { loaded: importing(true), idle: importing(false) };
  const latencies = await race(contestants, 3 * context.rounds, milliseconds);
  return {
    title: `One block behind ${queuedVotes} queued votes, with a stand-in verifier that burns ${VERIFY_MS} ms a call`,
    series: Object.values(latencies),
    figures: [
      ratio(latencies.loaded, latencies.idle),
      { name: "still queued at the commit, at least", value: fewestQueued, unit: "votes" },
    ],
  };
}

/** Everyone's vote to justify the head, so that each build has one to select. */
function voteForHead(db: Database): Uint8Array {
  const { head, justified } = db.status();
  const participants = BitArray.fromBoolArray(Array(db.validatorCount).fill(true));
  return SignedAggregatedAttestation.serialize({
    data: attestationDataOf(head.slot, { head, target: head, source: justified }),
    proof: { participants, proof: new Uint8Array(32) },
  });
}

/** Each round is a new slot, built on a new head. */
function building<T>(
  context: Context,
  lastSlot: number,
  use: (contestant: Contestant) => Promise<T>,
): Promise<T> {
  const chain = tinyChain({ slots: lastSlot });
  const blocks = chain.blocks()[Symbol.iterator]();
  return withEngine(context, { genesis: chain.genesis }, async (db) => {
    await importAll(db, piecesOf(take(blocks, lastSlot - BUILD_ROUNDS)));
    return use(async () => {
      for (const { ssz } of take(blocks, 1)) await db.importBlock(ssz);
      await db.submitAggregate(voteForHead(db));
      const elapsedMs = await timed(async () => {
        const { aggregates } = await db.buildBlock(db.status().head.slot + 1);
        if (aggregates.length === 0) throw new Error("the block was built without a vote");
      });
      return { elapsedMs };
    });
  });
}

async function lateBuild(context: Context): Promise<Findings> {
  const { lateSlot } = context.sizes;
  const costs = await building(context, lateSlot, (late) =>
    building(context, FIRST_SNAPSHOT_SLOT, (young) =>
      race({ late, young }, BUILD_ROUNDS, milliseconds),
    ),
  );
  return {
    title: `buildBlock from slot ${lateSlot - BUILD_ROUNDS}, and from slot ${FIRST_SNAPSHOT_SLOT - BUILD_ROUNDS}, in memory`,
    series: Object.values(costs),
    figures: [ratio(costs.late, costs.young)],
  };
}

export const gossip: Measure = async (context) => [
  await blockAmidVotes(context),
  await lateBuild(context),
];
