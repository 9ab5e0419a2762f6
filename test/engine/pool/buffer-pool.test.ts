import { expect, test, vi } from "vitest";
import { BufferPool } from "../../../src/main/engine/pool/buffer-pool.js";
import { SlabPool } from "../../../src/main/engine/pool/slab-pool.js";

test("a buffer is used again only once its last user has released it", () => {
  const pool = new BufferPool();
  const first = pool.take(100_000);
  expect(first.bytes.length).toBe(2 ** 17);
  first.retain();
  first.release();
  expect(pool.take(100_000).bytes).not.toBe(first.bytes);
  first.release();
  expect(pool.take(2 ** 17).bytes === first.bytes).toBe(true);
  expect(() => first.release()).toThrow("a free buffer is released");
});

test("a slab that cannot be allocated costs the pool no place", async () => {
  const allocate = vi.fn(() => Buffer.alloc(1)).mockImplementationOnce(() => Buffer.alloc(-1));
  const [pool, { signal }] = [new SlabPool(1, allocate), new AbortController()];
  await expect(pool.acquire(signal)).rejects.toThrow(RangeError);
  expect(pool.inUse).toBe(0);
  expect(await pool.acquire(signal)).toHaveLength(1);
});

test("the buffers of a burst are dropped once they are idle, and those in use stay", () => {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  const onDropped = vi.fn();
  const pool = new BufferPool(onDropped);
  const burst = Array.from({ length: 10 }, () => pool.take(2 ** 22));
  for (const buffer of burst) buffer.release();
  for (let second = 0; second < 10; second++) {
    pool.take(2 ** 22).release();
    vi.advanceTimersByTime(1000);
  }
  vi.useRealTimers();
  const isOld = () => {
    const { bytes } = pool.take(2 ** 22);
    return burst.some((buffer) => buffer.bytes === bytes);
  };
  expect([isOld(), isOld(), onDropped.mock.calls.length]).toEqual([true, false, 1]);
});
