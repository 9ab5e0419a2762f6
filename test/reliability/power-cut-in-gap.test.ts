import { expect } from "vitest";
import type { Database } from "../../src/index.js";
import type { Random } from "../../src/main/testing/generate/random.js";
import { checkpointOf, clockAt, smallChain } from "../support/chains.js";
import { backendOf, dumpTables, importAll, responseOf } from "../support/engine.js";
import { check } from "./support/cases.js";
import { withDatabase } from "./support/database.js";
import { Power } from "./support/power.js";
import { SimulatedDisk, untilCut } from "./support/simulated-disk.js";

const SLOTS = 160;
const chain = smallChain({ slots: SLOTS, proofBytes: 5000 });
const options = { genesis: chain.genesis, clock: clockAt(chain.genesis, SLOTS) };

interface Outage {
  readonly stoppedAt: number;
  readonly slot: number;
  readonly checkpoint: { state: Uint8Array; block?: Uint8Array };
}

/** Each step may be done already. */
async function comeBack(db: Database, outage: Outage, onMoved = () => {}) {
  const { stoppedAt, slot, checkpoint } = outage;
  if (db.status().checkpoint.slot === 0) await importAll(db, chain.response(1, stoppedAt));
  await db.flush();
  await db.moveToCheckpoint(checkpoint);
  onMoved();
  await importAll(db, chain.response(slot + 1));
  await importAll(db, [responseOf(chain.between(stoppedAt + 1, slot).reverse())]);
  await db.computeStates();
}

async function survive(outage: Outage, random: Random, lastStep: number) {
  const power = new Power(random, lastStep);
  const disk = new SimulatedDisk(200_000);
  let hasMoved = false;
  const run = async () => {
    const use = (db: Database) => comeBack(db, outage, () => (hasMoved = true));
    await withDatabase(options, use, { backend: await disk.open(power) });
  };
  await untilCut(power, run());
  disk.losePower(random);
  const resume = async (db: Database) => {
    await db.verify();
    const { checkpoint } = db.status();
    expect(hasMoved ? [outage.slot] : [0, outage.slot]).toContain(checkpoint.slot);
    if (checkpoint.slot > 0) expect(await db.getState(outage.stoppedAt)).toBeDefined();
    await comeBack(db, outage);
    return { tables: await dumpTables(backendOf(db)), history: db.getHistory() };
  };
  const end = await withDatabase(options, resume, { backend: await disk.open(new Power(random)) });
  return { power, end };
}

check(
  "a power cut at each step of a move, and of filling its gap, leaves the old position or the new",
  { quick: 1, soak: 6, unit: "power cuts", tags: "long" },
  async (random) => {
    const slot = random.integer(140, 150);
    const { state, block } = await withDatabase(options, async (source) => {
      await importAll(source, chain.response());
      return checkpointOf(source, slot);
    });
    const checkpoint = { state, block: random.fraction() < 0.5 ? block : undefined };
    const outage = { stoppedAt: random.integer(1, 9), slot, checkpoint };
    const uncut = await survive(outage, random, Number.POSITIVE_INFINITY);
    expect(uncut.end.history.states).toEqual([{ fromSlot: 0, toSlot: SLOTS }]);
    for (let lastStep = 1; ; lastStep++) {
      const { power, end } = await survive(outage, random, lastStep);
      expect(end, `cut in step ${lastStep}, ${power.steps.at(-1)}`).toEqual(uncut.end);
      if (!power.isCut) return lastStep - 1;
    }
  },
);
