import { randomInt } from "node:crypto";
import pMap from "p-map";
import { it } from "vitest";
import { Random } from "../../../src/main/testing/generate/random.js";
import { messageOf } from "../../../src/shared/errors.js";
import type { Needs } from "../../support/needs.js";

/** Set by `npm run soak`. */
const isSoak = process.env.MODE === "soak";
export const scaled = (quick: number, soak: number) => (isSoak ? soak : quick);

/** Fixed outside the soak, so that a change of result means a change of code. */
const seed = process.env.VERITY_SEED ?? String(isSoak ? randomInt(2 ** 32) : 1);
const onlyCase = process.env.VERITY_CASE;
const TIMEOUT_MS = scaled(600_000, 3_600_000);

interface Plan {
  readonly quick: number;
  readonly soak: number;
  /** What a case returns the count of. */
  readonly unit?: string;
  readonly needs?: Needs;
  readonly tags?: "long";
  /** Cases that run at once. */
  readonly concurrency?: number;
}

/** A test of many cases, each with random numbers of its own so that it replays alone. */
export function check(name: string, plan: Plan, run: (random: Random, index: number) => unknown) {
  const { quick, soak, unit = "cases", needs, tags = [], concurrency = 1 } = plan;
  const indexes = onlyCase ? [Number(onlyCase)] : Array(scaled(quick, soak)).keys();
  it(name, { ...needs, tags, timeout: TIMEOUT_MS }, async () => {
    let count = 0;
    const runCase = async (index: number) => {
      try {
        const counted = await run(new Random(`${seed} ${name} ${index}`), index);
        count += typeof counted === "number" ? counted : 1;
      } catch (cause) {
        const replay = `VERITY_SEED=${seed} VERITY_CASE=${index}`;
        throw new Error(`replay with ${replay}: ${messageOf(cause)}`, { cause });
      }
    };
    await pMap(indexes, runCase, { concurrency });
    if (isSoak) process.stdout.write(`${count} ${unit}, seed ${seed}: ${name}\n`);
  });
}

export const pick = <T>(random: Random, items: readonly T[]): T =>
  items[random.integer(0, items.length - 1)]!;

export const chance = (random: Random, share: number) => random.fraction() < share;

/** A copy in which the byte at `at` has another value. */
export function withFlip(
  random: Random,
  bytes: Uint8Array,
  at = random.integer(0, bytes.length - 1),
) {
  const copy = Buffer.from(bytes);
  copy[at]! ^= chance(random, 0.5) ? 1 << random.integer(0, 7) : random.integer(1, 255);
  return copy;
}

export function* randomPieces(random: Random, bytes: Uint8Array): Generator<Uint8Array> {
  const most = pick(random, [3, 100, 5000, 1_000_000]);
  for (let at = 0; at < bytes.length; ) {
    const piece = bytes.subarray(at, at + random.integer(1, most));
    at += piece.length;
    yield piece;
  }
}
