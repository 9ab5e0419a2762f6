import { expect, test } from "vitest";
import { Session } from "../../src/main/sync/machine/session.js";
import { Standing } from "../../src/main/sync/machine/standing.js";
import { MIB } from "../../src/shared/constants.js";

function slotsFor(answerMs: number, { aheadBytes = 128 * MIB, isSlow = false } = {}) {
  const settings = { aheadBytes, rangeSlots: undefined, timeoutMs: 10_000, backfill: false };
  const [session, peer] = [new Session({} as any, settings), new Standing("peer", {} as any)];
  session.blockBytes = MIB / 4;
  peer.timeAnswer(answerMs, 3 * MIB);
  if (isSlow) peer.markSlow(0);
  return session.batchSlots(peer);
}

test("a fast peer gets larger requests, as far as the memory allows, until it proves slow", () => {
  expect([5000, 250, 125, 1].map((answerMs) => slotsFor(answerMs))).toEqual([12, 12, 24, 48]);
  expect([slotsFor(1, { aheadBytes: 8 * MIB }), slotsFor(1, { isSlow: true })]).toEqual([12, 12]);
});
