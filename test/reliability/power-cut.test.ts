import { expect } from "vitest";
import type { Database } from "../../src/main/database/database.js";
import { ModuleHost } from "../../src/main/modules/module-host.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import type { Root } from "../../src/shared/bytes.js";
import { backendOf, dumpTables, engineOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { silentLogger } from "../support/logger.js";
import { dump, INDEXER } from "../support/modules.js";
import { check, scaled } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { Player } from "./support/player.js";
import { Power, STEPS } from "./support/power.js";
import { Scenario } from "./support/scenario.js";
import { SimulatedDisk, untilCut } from "./support/simulated-disk.js";

/** The chain is on a simulated disk, so the module's store needs a folder of its own. */
async function withModule(db: Database, datadir: string | undefined, run: () => Promise<void>) {
  if (!datadir) return run();
  const { feed, chainInfo, clock } = engineOf(db);
  const host = new ModuleHost({
    datadir,
    readOnly: false,
    feed,
    registry: chainInfo.constants.validators,
    timing: { genesisTime: clock.genesisTime, slotMs: clock.slotMs },
    logger: silentLogger,
  });
  try {
    await host.load(INDEXER);
    await host.caughtUp();
    await run();
    await host.caughtUp();
  } finally {
    await host.close();
  }
}

interface Trial {
  readonly scenario: Scenario;
  readonly segmentBytes: number;
  /** The node is closed and opened again before this step. */
  readonly restartAt: number;
}

/** Runs until the power goes, and notes what was promised by then. */
async function runUntilCut(trial: Trial, random: Random, power: Power, modules?: string) {
  const { scenario, segmentBytes, restartAt } = trial;
  const player = new Player(scenario, random);
  const promised = { blocks: [] as Root[], steps: -1 };
  const stored: Root[] = [];
  const disk = new SimulatedDisk(segmentBytes);
  const session = async (from: number, to?: number) => {
    const run = async (db: Database) => {
      db.on("block", ({ root }) => stored.push(root));
      db.on("finalized", () => promised.blocks.push(...stored.splice(0)));
      await withModule(db, modules, async () => {
        for (const step of scenario.steps.slice(from, to)) {
          disk.label++;
          await player.play(db, [step]);
          if (step.kind === "reserve" || step.kind === "flush") promised.steps = disk.label;
        }
      });
      await db.prune();
    };
    const options = { ...player.options, tuning: { slabBlocks: 1 } };
    await withDatabase(options, run, { backend: await disk.open(power) });
  };
  await untilCut(
    power,
    session(0, restartAt).then(() => session(restartAt)),
  );
  return { disk, promised };
}

/** Cuts the power in a step of the disk, recovers, checks the promises, and plays the rest. */
async function survive(trial: Trial, random: Random, lastStep: number, modules?: string) {
  const power = new Power(random, lastStep);
  const { disk, promised } = await runUntilCut(trial, random, power, modules);
  disk.losePower(random);
  const reached = disk.lastLabel;
  const { steps } = trial.scenario;
  const player = new Player(trial.scenario, random);
  const interrupted = steps[reached];
  player.interval = interrupted?.interval ?? player.interval;
  const resume = async (db: Database) => {
    await db.verify();
    for (const root of promised.blocks) expect(await db.getBlock(root)).toBeDefined();
    for (const step of steps.slice(0, promised.steps + 1)) {
      if (step.kind === "tick") expect(db.status().interval).toBeGreaterThanOrEqual(step.interval);
      if (step.kind !== "reserve") continue;
      const again = db.signing.reserve(step.validator, "attestation", step.slot);
      await expect(again).rejects.toMatchObject({ code: "SLOT_ALREADY_SIGNED" });
    }
    // Only an import takes several commits, and so may be half done.
    const rest = steps.slice(interrupted?.kind === "blocks" ? reached : reached + 1);
    await withModule(db, modules, () => player.play(db, rest));
    await db.prune();
    return { tables: await dumpTables(backendOf(db)), status: db.status() };
  };
  const backend = await disk.open(new Power(random));
  const end = await withDatabase(player.options, resume, { backend });
  const index = modules && (await dump(modules, "participation", "hex"));
  return { power, end: { ...end, index } };
}

/** Even cases start a segment with every batch, so that pruning is sure to empty one. */
function trialOf(random: Random, index: number): Trial {
  const isEven = index % 2 === 0;
  const scenario = new Scenario(random, {
    slots: scaled(9, 20),
    fromCheckpoint: isEven,
    prunes: true,
    proofBytes: isEven ? [4092, 5000, 13_000] : [40, 5000, 13_000],
  });
  const restartAt = random.integer(1, scenario.steps.length - 1);
  return { scenario, segmentBytes: isEven ? 1 : 30_000, restartAt };
}

check(
  "a power cut at each step of the disk loses nothing promised, and the run ends the same",
  { quick: 1, soak: 6, unit: "power cuts", tags: "long" },
  async (random, index) => {
    const trial = trialOf(random, index);
    const uncut = await survive(trial, random, Number.POSITIVE_INFINITY);
    expect(uncut.end.status.servedFromSlot).toBe(uncut.end.status.head.slot - 21_600);
    if (trial.segmentBytes === 1) expect(new Set(uncut.power.steps)).toEqual(new Set(STEPS));
    for (let lastStep = 1; ; lastStep++) {
      const { power, end } = await survive(trial, random, lastStep);
      expect(end, `cut in step ${lastStep}, ${power.steps.at(-1)}`).toEqual(uncut.end);
      if (!power.isCut) return lastStep - 1;
    }
  },
);

check(
  "a module ends the same after a power cut under its chain",
  { quick: 1, soak: 2, concurrency: 2, unit: "power cuts", tags: "long" },
  async (random, index) => {
    const trial = trialOf(random, index);
    const uncut = await survive(trial, random, Number.POSITIVE_INFINITY, scratchFolder());
    expect(uncut.end.index).toHaveProperty("blocks");
    // A cut starts several threads and processes, so only a sample of the steps gets one.
    const stride = () => random.integer(scaled(15, 1), scaled(35, 5));
    for (let cuts = 0, lastStep = stride(); ; cuts++, lastStep += stride()) {
      const { power, end } = await survive(trial, random, lastStep, scratchFolder());
      expect(end, `cut in step ${lastStep}, ${power.steps.at(-1)}`).toEqual(uncut.end);
      if (!power.isCut) return cuts;
    }
  },
);
