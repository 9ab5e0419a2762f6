import { expect, test } from "vitest";
import { batchSlots } from "../../../src/main/node/sync/scheduler.js";
import { MIB } from "../../../src/shared/constants.js";

function slotsFor(answerMs: number, { aheadBytes = 128 * MIB, score = 1 } = {}) {
  const memory: any = { limitBytes: aheadBytes, blockBytes: MIB / 4 };
  const peer: any = { speed: { bytesPerMs: (3 * MIB) / answerMs }, score: { value: score } };
  return batchSlots(memory, peer);
}

test("a fast peer gets larger requests, as far as the memory allows, until it proves slow", () => {
  expect([5000, 250, 125, 1].map((answerMs) => slotsFor(answerMs))).toEqual([12, 12, 24, 48]);
  expect([slotsFor(1, { aheadBytes: 8 * MIB }), slotsFor(1, { score: -9 })]).toEqual([12, 12]);
});
