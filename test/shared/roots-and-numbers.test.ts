import { expect, test } from "vitest";
import { Random } from "../../src/main/testing/generate/random.js";
import {
  fromHex,
  readRoot,
  readUint64,
  rootBytes,
  toHex,
  uint64Bytes,
} from "../../src/shared/bytes.js";

test("roots that differ in one byte never stand in for each other", () => {
  const random = new Random("roots");
  const bytes = random.bytes(32);
  const earlier = [toHex(Buffer.alloc(32))];
  for (let step = 0; step < 5000; step++) {
    bytes[random.integer(0, 31)] = random.integer(0, 2);
    expect(readRoot(bytes, 0)).toBe(toHex(bytes));
    earlier.push(toHex(bytes));
    const root = earlier[random.integer(0, earlier.length - 1)]!;
    expect(rootBytes(root)).toEqual(fromHex(root));
  }
});

test("bytes that end early give no root and no number", () => {
  expect(() => readRoot(Buffer.alloc(40), 9)).toThrow(RangeError);
  expect(() => readUint64(Buffer.alloc(8), 1)).toThrow(RangeError);
});

test("a number is written as Buffer writes it, or refused", () => {
  for (const value of [0, 255, 2 ** 31, 2 ** 32 - 1, 2 ** 32, 2 ** 53 - 1]) {
    expect(uint64Bytes(value).readBigUInt64LE()).toBe(BigInt(value));
    expect(readUint64(uint64Bytes(value), 0)).toBe(value);
  }
  for (const value of [-1, Number.NaN, 2 ** 64])
    expect(() => uint64Bytes(value)).toThrow(RangeError);
});
