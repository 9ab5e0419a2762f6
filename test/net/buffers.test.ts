import { expect, test } from "vitest";
import { compress } from "../../src/shared/wire/snappy.js";
import { freeBuffer } from "../../src/workers/net/free-buffer.js";

test("a native buffer is freed at once, and one that other bytes share is left alone", () => {
  const native = compress(Buffer.alloc(100_000));
  const { buffer } = native;
  const shared = new Uint8Array(100);
  freeBuffer(native);
  freeBuffer(shared.subarray(1));
  expect([buffer.byteLength, shared.length]).toEqual([0, 100]);
});
