// The value log alone, driven harder than the engine drives it: keys written twice and below
// tombstones, batches that overtake each other, and expiry starting at any step.
import { expect, it } from "vitest";
import type { Backend, ByteReader, Operation } from "../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { SEGMENT_FAMILY } from "../../src/main/engine/backend/value-log/encoding.js";
import { segmentFolder } from "../../src/main/engine/backend/value-log/segment-files.js";
import { ValueLog } from "../../src/main/engine/backend/value-log/value-log.js";
import { FAMILIES, tables } from "../../src/main/engine/store/schema.js";
import { Random } from "../../src/main/testing/generate/random.js";
import { allocateAligned } from "../../src/shared/threads/shared-memory.js";
import { scratchFolder, sha256 } from "../support/files.js";
import { chance, check, pick } from "./support/cases.js";
import { Power, STEPS } from "./support/power.js";
import { SimulatedDisk, untilCut } from "./support/simulated-disk.js";

const family = tables.proofs.name;
const KEYS = Array.from({ length: 6 }, (_, at) => Buffer.of(at));
const EVERYTHING: Operation = { type: "deleteRange", family, from: KEYS[0]!, to: Buffer.of(255) };
const SEGMENT_BYTES = 20_000;
const slab = new Random("slab").bytes(65_536);
const aligned = allocateAligned(slab.length).fill(slab);

const contentOf = async (reader: ByteReader) =>
  (await reader.get(family, KEYS)).map((value) => value && sha256(value));

function randomOperation(random: Random): Operation {
  const key = pick(random, KEYS);
  if (chance(random, 0.15)) return { type: "delete", family, key };
  if (chance(random, 0.2)) return { type: "deleteRange", family, from: KEYS[0]!, to: key };
  const start = random.integer(0, 50_000);
  const length = pick(random, [30, 4096, 5000, 13_000]);
  const value = pick(random, [slab, aligned]).subarray(start, start + length);
  return { type: "put", family, key, value };
}

/** Each batch says its number, so what a disk holds tells what else it must hold. */
class History {
  readonly contents = [KEYS.map((): string | undefined => undefined)];
  synced = 0;
  readonly #model = new MemoryBackend(FAMILIES);

  async write(log: Backend, batch: Operation[]): Promise<void> {
    await this.#model.write(batch);
    this.contents.push(await contentOf(this.#model));
    await log.write(batch);
  }

  static batchOf(random: Random, number: number): Operation[] {
    const operations = Array.from({ length: random.integer(1, 3) }, () => randomOperation(random));
    const value = Buffer.of(number);
    return [...operations, { type: "put", family: tables.metadata.name, key: KEYS[0]!, value }];
  }

  async expectHeldBy(log: Backend): Promise<void> {
    const [number] = await log.get(tables.metadata.name, [KEYS[0]!]);
    expect(number?.[0] ?? 0).toBeGreaterThanOrEqual(this.synced);
    expect(await contentOf(log)).toEqual(this.contents[number?.[0] ?? 0]);
  }
}

/** One session: pairs of batches, the second sent to its segment first, with a snapshot held across. */
async function writeSome(log: ValueLog, power: Power, history: History, script: Random) {
  const expiries: Promise<unknown>[] = [];
  const dice = new Random(String(script.fraction()));
  power.onStep = () => {
    if (chance(dice, 0.25)) expiries.push(untilCut(power, log.compact(family)));
  };
  try {
    for (let round = 0; round < 4; round++) {
      const [snapshot, seen] = [log.snapshot(), history.contents.at(-1)];
      const batches = [0, 1].map((at) => History.batchOf(script, history.contents.length + at));
      const prepared = chance(script, 0.5) && untilCut(power, log.prepare(batches[1]!));
      for (const batch of batches) await history.write(log, batch);
      await prepared;
      if (chance(script, 0.5)) await log.compact(family);
      const reading = contentOf(snapshot);
      snapshot.release();
      expect(await reading).toEqual(seen);
      if (chance(script, 0.6)) continue;
      await log.sync();
      history.synced = history.contents.length - 1;
    }
  } finally {
    power.onStep = undefined;
    await Promise.all(expiries);
    await log.close();
  }
}

/** Ends in step `lastStep`: by a power cut, or by a kill and a power cut in the next start. */
async function survive(seed: string, random: Random, lastStep: number, isKill: boolean) {
  const [disk, history] = [new SimulatedDisk(SEGMENT_BYTES), new History()];
  const [script, power] = [new Random(seed), new Power(new Random(seed), lastStep)];
  const run = async () => {
    for (let session = 0; session < 3; session++)
      await writeSome(await disk.open(power), power, history, script);
  };
  await untilCut(power, run());
  if (isKill) {
    const next = new Power(random, random.integer(1, 6));
    await untilCut(
      next,
      disk.open(next).then((log) => log.close()),
    );
  }
  disk.losePower(random);

  const log = await disk.open(new Power(random));
  await history.expectHeldBy(log);
  const put: Operation = { type: "put", family, key: KEYS[0]!, value: slab };
  await log.write([put]);
  expect((await contentOf(log))[0]).toBe(sha256(slab));
  await log.write([EVERYTHING]);
  await log.compact(family);
  await log.close();
  expect(disk.segments.lengths(), "what no pointer names").toEqual(new Map());
  return power;
}

check(
  "the value log holds a prefix of its batches, with all that was synced, whichever step is its last",
  { quick: 2, soak: 10, unit: "power cuts", tags: "long" },
  async (random) => {
    const seed = String(random.fraction());
    for (let lastStep = 1; ; lastStep++) {
      await survive(seed, random, lastStep, true);
      const { isCut, steps } = await survive(seed, random, lastStep, false);
      if (isCut) continue;
      expect(new Set(steps)).toEqual(new Set(STEPS));
      return 2 * lastStep;
    }
  },
);

it("reads more values at once than one system call takes", async () => {
  const log = await ValueLog.open(new MemoryBackend([...FAMILIES, SEGMENT_FAMILY]), {
    family,
    files: segmentFolder(scratchFolder(), true),
    segmentBytes: SEGMENT_BYTES,
  });
  const keys = Array.from({ length: 600 }, (_, at) => Buffer.of(at >> 8, at));
  const values = keys.map((_, at) => slab.subarray(at, at + 5000));
  await log.write(keys.map((key, at) => ({ type: "put", family, key, value: values[at]! })));
  const found = await log.get(family, keys).finally(() => log.close());
  expect(found.map((value) => sha256(value!))).toEqual(values.map(sha256));
});
