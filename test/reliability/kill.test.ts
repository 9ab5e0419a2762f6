import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Random } from "../../src/main/testing/generate/random.js";
import { scratchFolder } from "../support/files.js";
import { INDEXER } from "../support/modules.js";
import { chance, check, scaled } from "./support/cases.js";
import { ChildNode, type Report, valuesOf } from "./support/child-node.js";
import { chainFiles, SEGMENT } from "./support/datadir.js";

const ROUNDS = scaled(4, 10);
const SLOTS = 30 * ROUNDS;
/** Small enough that flushes and changes of log or segment are under way at most moments. */
const tuning = {
  slabBlocks: 3,
  slabCount: 2,
  segmentBytes: 2 ** 17,
  smallMemtableBytes: 2 ** 16,
};

/** Kills a node some way into new blocks or, one time in five, while it starts and recovers. */
async function killOnce(node: ChildNode, random: Random, datadir: string, past: readonly Report[]) {
  const { child, lines, reports, ended } = node.start(datadir, {
    options: {
      workers: random.integer(0, 1),
      tuning: { ...tuning, directIo: chance(random, 0.5) },
    },
    manifest: INDEXER,
    // It asks again for the last slots that it was granted.
    firstSlot: Math.max(0, (valuesOf(past, "granted").at(-1) ?? 0) - 3),
    linger: true,
  });
  const killIn = (ms: number) => setTimeout(() => child.kill("SIGKILL"), ms);
  const goal = Math.max(0, ...valuesOf(past, "stored")) + random.integer(1, 25);
  const delayMs = random.integer(0, 15);
  if (chance(random, 0.2)) killIn(random.integer(300, 1200));
  lines.on("line", () => {
    const { event, value } = reports.at(-1)!;
    if (event === "closed" || (event === "stored" && value >= goal)) killIn(delayMs);
  });
  expect(await ended).toMatchObject({ signal: "SIGKILL", stderr: "" });
  return reports;
}

check(
  "a node killed at random keeps what it acknowledged, grants no slot twice, and ends the same",
  { quick: 1, soak: 20, concurrency: 2, unit: "kill -9 rounds", tags: "long" },
  async (random) => {
    const seed = random.integer(0, 2 ** 31);
    const node = new ChildNode({ slots: SLOTS, proofBytes: 20_000, forkRate: 0.15, seed });
    const datadir = scratchFolder();
    const reports: Report[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      reports.push(...(await killOnce(node, random, datadir, reports)));
      if (reports.length > 0 || existsSync(join(datadir, "chain")))
        await node.expectKept(datadir, reports);
    }
    expect(await node.finish(datadir, INDEXER)).toEqual(
      await node.finish(scratchFolder(), INDEXER),
    );
    // A segment has room for six of these proofs, and its last batch for six more.
    const stored = new Set(valuesOf(reports, "stored")).size;
    expect(chainFiles(datadir, SEGMENT).length).toBeGreaterThanOrEqual(stored / 12);
    rmSync(datadir, { recursive: true });
    return ROUNDS;
  },
);
