import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { importLap, withEngine } from "../harness/engine.js";
import { type Context, type Findings, type Measure, ratio } from "../harness/measure.js";
import { blocksPerSecond, type Lap, race, timed } from "../harness/race.js";
import { blocksOf, tinyChain, type Workload, workloadOf } from "../harness/workload.js";
import { groupsOf, outcomeOf, writeInTurn } from "../reference/importers.js";
import { RowMaker } from "../reference/rows.js";

async function baselineLap(workload: Workload): Promise<Lap> {
  const maker = new RowMaker(workload.anchorState);
  const elapsedMs = await timed(() =>
    writeInTurn(new MemoryBackend(FAMILIES), groupsOf(maker, blocksOf(workload), 1)),
  );
  return { elapsedMs, outcome: outcomeOf(maker) };
}

function engineLap(
  context: Context,
  { genesis, anchorState, pieces }: Workload,
  workers?: number,
): Promise<Lap> {
  const options = {
    genesis,
    checkpoint: { state: anchorState },
    workers: workers ?? context.engine.workers,
  };
  return withEngine(context, options, (db) => importLap(db, pieces));
}

/** With tiny proofs and no disk, validation is all that is left. */
export const tinyProofs: Measure = async (context) => {
  const findings: Findings[] = [];
  for (const [validators, slots] of Object.entries(context.sizes.tinyBlocks)) {
    const workload = workloadOf(tinyChain({ slots, validators: Number(validators) }), slots);
    const rates = await race(
      { "verity-db": () => engineLap(context, workload), baseline: () => baselineLap(workload) },
      context.rounds,
      blocksPerSecond(slots),
    );
    findings.push({
      title: `${slots} blocks with tiny proofs, in memory, ${validators} validators`,
      series: Object.values(rates),
      figures: [ratio(rates["verity-db"], rates.baseline, { atLeast: 3 })],
    });
  }
  return findings;
};

/** The chains of leanSpec's vectors are a few blocks each, so they run without workers. */
export const fixtureChains: Measure = async (context) => {
  const chains = context.fixtures?.vectorChains ?? [];
  if (chains.length === 0) return [];
  const all = (lap: (chain: Workload) => Promise<Lap>) => async (): Promise<Lap> => {
    const laps: Lap[] = [];
    for (const chain of chains) laps.push(await lap(chain));
    return {
      elapsedMs: laps.reduce((sum, { elapsedMs }) => sum + elapsedMs, 0),
      outcome: laps.map(({ outcome }) => outcome).join(),
    };
  };
  const blocks = chains.reduce((sum, chain) => sum + chain.blocks, 0);
  const contestants = {
    "verity-db": all((chain) => engineLap(context, chain, 0)),
    baseline: all(baselineLap),
  };
  const rates = await race(contestants, context.rounds, blocksPerSecond(blocks));
  const title = `The fixtures' ${chains.length} chains, ${blocks} blocks in all, in memory`;
  return [
    { title, series: Object.values(rates), figures: [ratio(rates["verity-db"], rates.baseline)] },
  ];
};
