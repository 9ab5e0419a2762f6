// Whether the cost of a block grows with the chain. Both sides run on one thread, so that they
// share their compiled code and the time is the whole cost.

import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import { type Contestant, race, type Scale } from "../../src/main/testing/bench/race.js";
import { withProof } from "../../src/main/testing/bench/read-input.js";
import { Random } from "../../src/main/testing/generate/random.js";
import { timeImport, withEngine } from "../harness/engine.js";
import { type Measure, ratio } from "../harness/measure.js";
import { piecesOf, take, tinyChain } from "../harness/workload.js";

const SNAPSHOT_SLOTS = 1024;
/** A window lasts only milliseconds, so these measures take more rounds than the others. */
const ROUNDS_FACTOR = 3;
const MEDIAN_PROOF_BYTES = 190_000;

const microsecondsPerBlock = (blocks: number): Scale => ({
  unit: "µs/block",
  of: (ms) => (1000 * ms) / blocks,
});

export const lateChain: Measure = async (context) => {
  const rounds = Math.min(context.rounds * ROUNDS_FACTOR, 15);
  const middle = context.sizes.lateSlot;
  const start = middle - (rounds >> 1) * SNAPSHOT_SLOTS;
  const chain = tinyChain({ slots: start + rounds * SNAPSHOT_SLOTS });
  const { genesis } = chain;
  const early = [...take(chain.blocks()[Symbol.iterator](), 2 * SNAPSHOT_SLOTS - 1)];
  const blocks = chain.blocks()[Symbol.iterator]();

  const costs = await withEngine(context, { genesis, workers: 0 }, async (old) => {
    await importAll(old, piecesOf(take(blocks, start)));
    const late: Contestant = async () => {
      const elapsedMs = await timeImport(old, [...piecesOf(take(blocks, SNAPSHOT_SLOTS - 1))]);
      await importAll(old, piecesOf(take(blocks, 1)));
      return { elapsedMs };
    };
    const young: Contestant = () =>
      withEngine(context, { genesis, workers: 0 }, async (db) => {
        await importAll(db, piecesOf(early.slice(0, SNAPSHOT_SLOTS)));
        return { elapsedMs: await timeImport(db, [...piecesOf(early.slice(SNAPSHOT_SLOTS))]) };
      });
    return race({ late, young }, rounds, microsecondsPerBlock(SNAPSHOT_SLOTS - 1));
  });
  return [
    {
      title: `Cost a block around slot ${middle}, and just past slot ${SNAPSHOT_SLOTS}`,
      series: Object.values(costs),
      figures: [ratio(costs.late, costs.young)],
    },
  ];
};

export const finalityStall: Measure = async (context) => {
  const { stallSlots, stallWindowBlocks } = context.sizes;
  const rounds = context.rounds + 2;
  const slots = stallSlots + rounds * stallWindowBlocks;
  const proof = new Random("proof").bytes(MEDIAN_PROOF_BYTES);

  /** Only the timed blocks need full-size proofs; those before them just build up the state. */
  const following = <T>(
    stalled: boolean,
    use: (contestant: Contestant) => Promise<T>,
  ): Promise<T> => {
    const chain = tinyChain({ slots, stalls: stalled ? [{ from: 1, to: slots }] : [] });
    const blocks = chain.blocks()[Symbol.iterator]();
    return withEngine(context, { genesis: chain.genesis, workers: 0 }, async (db) => {
      await importAll(db, piecesOf(take(blocks, stallSlots)));
      if (stalled !== (db.status().finalized.slot === 0))
        throw new Error("finality is not as it was meant to be");
      return use(async () => {
        const window = [...take(blocks, stallWindowBlocks)].map(({ ssz }) => ({
          ssz: withProof(ssz, proof),
        }));
        return { elapsedMs: await timeImport(db, [...piecesOf(window)]) };
      });
    });
  };
  const costs = await following(true, (stalled) =>
    following(false, (healthy) =>
      race({ stalled, healthy }, rounds, microsecondsPerBlock(stallWindowBlocks)),
    ),
  );
  return [
    {
      title: `Cost a full-size block from ${stallSlots} slots into a finality stall, in memory`,
      series: Object.values(costs),
      figures: [ratio(costs.stalled, costs.healthy)],
    },
  ];
};
