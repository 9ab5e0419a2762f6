import { expect, onTestFinished, test, vi } from "vitest";
import { Batcher } from "../../src/shared/threads/batcher.js";

test("items share a batch only while they come close together, and stay in order", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const batches: number[][] = [];
  const batcher = new Batcher<number>(10, (items) => batches.push(items));
  for (const item of [1, 2, 3]) batcher.add(item);
  expect(batches).toEqual([[1]]);
  vi.advanceTimersByTime(10);
  batcher.add(4);
  batcher.add(5, true);
  vi.advanceTimersByTime(10);
  batcher.add(6);
  expect(batches).toEqual([[1], [2, 3], [4, 5], [6]]);
});
