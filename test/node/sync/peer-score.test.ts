import { expect, test, vi } from "vitest";
import { PeerScore } from "../../../src/index.js";

const fault = { code: "TIMEOUT", message: "late" } as const;

test("honest faults never ban, and good answers soon make up for them", () => {
  vi.spyOn(performance, "now").mockReturnValue(0);
  const score = new PeerScore();
  for (let count = 0; count < 100; count++) score.penalize(10, fault);
  expect(score).toMatchObject({ value: -40, isBanned: false, lastFault: fault });
  score.reward(1);
  expect(score.value).toBe(-19);
  for (let count = 0; count < 100; count++) score.reward(1);
  expect(score.value).toBe(10);
});

test("only time lifts a ban, after two minutes", () => {
  let nowMs = 0;
  vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  const score = new PeerScore();
  score.ban(fault);
  nowMs = 119_000;
  score.reward(1);
  score.penalize(1, fault);
  expect(score.isBanned).toBe(true);
  nowMs = 121_000;
  expect(score.isBanned).toBe(false);
});
