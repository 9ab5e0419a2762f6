import { expect, test } from "vitest";
import { Peer } from "../../src/main/sync/machine/peer.js";
import { Scheduler } from "../../src/main/sync/machine/scheduler.js";
import { PeerScore } from "../../src/main/sync/peer-score.js";
import { MIB } from "../../src/shared/constants.js";

function slotsFor(answerMs: number, { aheadBytes = 128 * MIB, isSlow = false } = {}) {
  const scheduler = new Scheduler({ settings: { aheadBytes }, nowMs: answerMs } as any);
  const peer = new Peer({} as any, new PeerScore());
  scheduler.blockBytes = MIB / 4;
  peer.score.reward(1);
  scheduler.timeAnswer(peer, { startedMs: 0, received: { count: 12, bytes: 3 * MIB } } as any);
  if (isSlow) peer.penalize(10, { code: "TIMEOUT", message: "" }, 0);
  return scheduler.batchSlots(peer);
}

test("a fast peer gets larger requests, as far as the memory allows, until it proves slow", () => {
  expect([5000, 250, 125, 1].map((answerMs) => slotsFor(answerMs))).toEqual([12, 12, 24, 48]);
  expect([slotsFor(1, { aheadBytes: 8 * MIB }), slotsFor(1, { isSlow: true })]).toEqual([12, 12]);
});
