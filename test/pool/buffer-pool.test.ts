import { expect, test, vi } from "vitest";
import { BufferPool } from "../../src/main/pool/buffer-pool.js";
import { SlabPool } from "../../src/main/pool/slab-pool.js";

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
