import { expect } from "vitest";
import type { Database } from "../../src/main/engine/database.js";
import type { Random } from "../../src/main/generate/random.js";
import { ModuleHost } from "../../src/main/modules/module-host.js";
import { silentLogger } from "../../src/main/telemetry/logger.js";
import type { Root } from "../../src/shared/bytes.js";
import { hasCode } from "../../src/shared/errors.js";
import { backendOf, coreOf, dumpTables } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { dump, INDEXER } from "../support/modules.js";
import { check, scaled } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { Player } from "./support/player.js";
import { PowerCutBackend } from "./support/power-cut-backend.js";
import { Scenario } from "./support/scenario.js";

/** The chain is on a simulated disk, so the module's store needs a folder of its own. */
async function withModule(db: Database, datadir: string | undefined, run: () => Promise<void>) {
  if (!datadir) return run();
  const { feed } = coreOf(db);
  const host = new ModuleHost({ datadir, readOnly: false, feed, logger: silentLogger });
  try {
    await host.load(INDEXER);
    await host.caughtUp();
    await run();
    await host.caughtUp();
  } finally {
    await host.close();
  }
}

/** Runs until the power goes in write `lastWrite`, and notes what was promised by then. */
async function runUntilCut(
  scenario: Scenario,
  random: Random,
  lastWrite: number,
  modules?: string,
) {
  const player = new Player(scenario, random);
  const promised = { blocks: [] as Root[], steps: -1 };
  const stored: Root[] = [];
  let at = -1;
  const disk = new PowerCutBackend(lastWrite, () => at);
  const run = async (db: Database) => {
    db.on("block", ({ root }) => stored.push(root));
    db.on("finalized", () => promised.blocks.push(...stored.splice(0)));
    await withModule(db, modules, async () => {
      for (const step of scenario.steps) {
        at++;
        await player.play(db, [step]);
        if (step.kind === "reserve" || step.kind === "flush") promised.steps = at;
      }
    });
  };
  const tuning = { slabBlocks: 1 };
  await withDatabase({ ...player.options, tuning }, run, { backend: disk }).catch((error) => {
    if (!disk.isCut || !hasCode(error, "IO_ERROR")) throw error;
  });
  return { disk, promised };
}

/** Cuts the power, recovers, checks the promises, and plays the rest. */
async function survive(scenario: Scenario, random: Random, lastWrite: number, modules?: string) {
  const { disk, promised } = await runUntilCut(scenario, random, lastWrite, modules);
  const { backend, label: reached = -1 } = await disk.restorePower(random);
  const { steps } = scenario;
  const player = new Player(scenario, random);
  const interrupted = steps[reached];
  player.interval = interrupted?.interval ?? player.interval;
  const resume = async (db: Database) => {
    await db.verify();
    for (const root of promised.blocks) expect(await db.getHeader(root)).toBeDefined();
    for (const step of steps.slice(0, promised.steps + 1)) {
      if (step.kind === "tick") expect(db.status().interval).toBeGreaterThanOrEqual(step.interval);
      if (step.kind !== "reserve") continue;
      const again = db.signing.reserve(step.validator, "attestation", step.slot);
      await expect(again).rejects.toMatchObject({ code: "SLOT_ALREADY_SIGNED" });
    }
    // Only an import takes several commits, and so may be half done.
    const rest = steps.slice(interrupted?.kind === "blocks" ? reached : reached + 1);
    await withModule(db, modules, () => player.play(db, rest));
    return { tables: await dumpTables(backendOf(db)), status: db.status() };
  };
  const end = await withDatabase(player.options, resume, { backend });
  const index = modules && (await dump(modules, "participation", "hex"));
  return { wasCut: disk.isCut, end: { ...end, index } };
}

const scenarioOf = (random: Random, index: number) =>
  new Scenario(random, { slots: scaled(9, 20), fromCheckpoint: index % 2 === 0, prunes: true });

check(
  "a power cut at each commit loses nothing promised, and the run ends the same",
  { quick: 1, soak: 6, unit: "power cuts" },
  async (random, index) => {
    const scenario = scenarioOf(random, index);
    const uncut = await survive(scenario, random, Number.POSITIVE_INFINITY);
    expect(uncut.end.status.servedFromSlot).toBe(uncut.end.status.head.slot - 21_600);
    for (let lastWrite = 1; ; lastWrite++) {
      const { wasCut, end } = await survive(scenario, random, lastWrite);
      expect(end, `cut in write ${lastWrite}`).toEqual(uncut.end);
      if (!wasCut) return lastWrite - 1;
    }
  },
);

check(
  "a module ends the same after a power cut under its chain",
  { quick: 1, soak: 2, concurrency: 2, unit: "power cuts" },
  async (random, index) => {
    const scenario = scenarioOf(random, index);
    const uncut = await survive(scenario, random, Number.POSITIVE_INFINITY, scratchFolder());
    expect(uncut.end.index).toHaveProperty("blocks");
    // A cut starts four threads and two processes, so only the soak makes one in every write.
    const stride = () => scaled(random.integer(5, 15), 1);
    for (let cuts = 0, lastWrite = stride(); ; cuts++, lastWrite += stride()) {
      const { wasCut, end } = await survive(scenario, random, lastWrite, scratchFolder());
      expect(end, `cut in write ${lastWrite}`).toEqual(uncut.end);
      if (!wasCut) return cuts;
    }
  },
);
