import type { Random } from "../../../src/main/testing/generate/random.js";
import { chance, pick, withFlip } from "./cases.js";

const EDGES = [0, 1, 4, 0x7f, 0x80, 0xff, 0xffff, 0x10000, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];

function mutateOnce(random: Random, bytes: Buffer): Buffer {
  // Lengths and offsets crowd at the front.
  const at = random.integer(0, Math.min(bytes.length, pick(random, [24, 320, bytes.length])));
  const [before, after] = [bytes.subarray(0, at), bytes.subarray(at)];
  const count = random.integer(1, pick(random, [4, 40]));
  const word = (value: number) => {
    const copy = Buffer.from(bytes);
    copy.writeUInt32LE(value >>> 0, aligned);
    return copy;
  };
  const aligned = chance(random, 0.5) ? at - (at % 4) : at;
  const edits = [
    () => before,
    () => Buffer.concat([before, random.bytes(count), after]),
    () => Buffer.concat([before, Buffer.alloc(count, pick(random, [0, 0x80, 0xff])), after]),
    () => Buffer.concat([before, after.subarray(count)]),
    () => Buffer.concat([before, after.subarray(0, count), after]),
  ];
  if (after.length > 0) edits.push(...Array(3).fill(() => withFlip(random, bytes, at)));
  if (after.length >= 4) {
    edits.push(() => word(pick(random, EDGES)));
    edits.push(() => word(bytes.readUInt32LE(aligned) + random.integer(-8, 8)));
  }
  return pick(random, edits)();
}

/** One to three cuts, insertions, flips or edge values. The input is left as it is. */
export function mutate(random: Random, valid: Uint8Array): Buffer {
  let bytes: Buffer = Buffer.from(valid);
  for (let left = pick(random, [1, 1, 2, 3]); left > 0; left--) bytes = mutateOnce(random, bytes);
  return bytes;
}

/** The result, or `undefined` for a `DECODE_ERROR`. Any other error fails the test. */
export function unlessRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if ((error as { code?: string }).code === "DECODE_ERROR") return undefined;
    throw error;
  }
}
