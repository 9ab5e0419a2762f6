import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Database } from "../../src/main/database/database.js";
import type { OpenOptions } from "../../src/main/database/options.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { backendOf, dumpTables, importAll, responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { chance, check, pick, randomPieces } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { Player } from "./support/player.js";
import { Scenario } from "./support/scenario.js";

/** Answers after a pause that the block's root decides, so that workers finish out of order. */
const DAWDLING_VERIFIER = `export const verify = ({ claims }) =>
  new Promise((resolve) => setTimeout(resolve, claims.at(-1).message[0] % 4, true));`;

function configuration(random: Random, variant: number): Partial<OpenOptions> {
  const verifier = join(scratchFolder(), "verifier.mjs");
  writeFileSync(verifier, DAWDLING_VERIFIER);
  return {
    workers: variant,
    datadir: chance(random, 0.5) ? scratchFolder() : undefined,
    verifier: variant > 1 ? verifier : "none",
    tuning: {
      slabBlocks: pick(random, [1, 2, 7, 256]),
      slabBytes: pick(random, [1, 3000, 2 ** 22]),
      slabCount: pick(random, [1, 2, 8]),
      batchBytes: pick(random, [1, 5000, 2 ** 26]),
      segmentBytes: pick(random, [2 ** 16, 2 ** 26]),
      directIo: chance(random, 0.5),
      stateCacheBytes: pick(random, [1, 2 ** 26]),
    },
  };
}

async function expectOneResult(
  random: Random,
  run: (options: Partial<OpenOptions>) => Promise<unknown>,
): Promise<number> {
  const plain = await run({});
  const workerCounts = [0, 1, random.integer(2, 4)];
  for (const workers of workerCounts)
    expect(await run(configuration(random, workers))).toEqual(plain);
  return workerCounts.length;
}

const tablesOf = (db: Database) => dumpTables(backendOf(db));
const plan = { quick: 1, soak: 8, unit: "configurations", tags: "long" } as const;

check("blocks, votes and ticks give the same tables in any configuration", plan, (random) => {
  const scenario = new Scenario(random, { slots: 25, fromCheckpoint: true, prunes: true });
  return expectOneResult(random, (options) => {
    const player = new Player(scenario, random);
    return withDatabase({ ...player.options, ...options }, (db) =>
      player.play(db).then(() => tablesOf(db)),
    );
  });
});

check("a long forked import gives the same tables however it is split", plan, (random) => {
  const shape = {
    slots: 1100,
    validators: 8,
    proofBytes: 64,
    forkRate: 0.2,
    missedSlotRate: 0.7,
  };
  const chain = generateChain({ ...shape, seed: random.integer(0, 2 ** 31) });
  const blocks = [...chain.blocks()];
  const clock = () => (chain.genesis.genesisTime + 4 * shape.slots) * 1000;
  return expectOneResult(random, (options) =>
    withDatabase({ genesis: chain.genesis, clock, ...options }, async (db) => {
      for (let at = 0; at < blocks.length; ) {
        const overlap = Math.min(at, random.integer(0, 3));
        const part = blocks.slice(at - overlap, at + random.integer(1, 200));
        await importAll(db, randomPieces(random, responseOf(part)));
        at += part.length - overlap;
      }
      return tablesOf(db);
    }),
  );
});
