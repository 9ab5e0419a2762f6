import { expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../../src/shared/async.js";
import { MIB } from "../../src/shared/constants.js";
import { compress } from "../../src/shared/wire/snappy.js";
import { freeBuffer } from "../../src/workers/net/free-buffer.js";
import { write } from "../../src/workers/net/quic-streams.js";
import { sendSharedBytes } from "../../src/workers/net/send-shared-bytes.js";

vi.mock("../../src/workers/net/quic-streams.js", () => ({ write: vi.fn() }));

test("a native buffer is freed at once, and one that other bytes share is left alone", () => {
  const native = compress(Buffer.alloc(100_000));
  const { buffer } = native;
  const shared = new Uint8Array(100);
  freeBuffer(native);
  freeBuffer(shared.subarray(1));
  expect([buffer.byteLength, shared.length]).toEqual([0, 100]);
});

test("lent bytes are held until QUIC has stopped reading them, which an idle peer cannot put off", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const writing = deferred();
  vi.mocked(write).mockResolvedValueOnce().mockReturnValue(writing.promise);
  const stream = { status: "open" };
  const connection = { abort: vi.fn(() => writing.reject(new Error("closed"))) };
  const sending = sendSharedBytes(
    stream as any,
    connection as any,
    Buffer.alloc(3 * MIB),
    () => {},
  );
  sending.catch(() => {});
  await vi.advanceTimersByTimeAsync(15_000);
  stream.status = "aborted";
  expect(connection.abort).not.toHaveBeenCalled();
  const settled = vi.fn();
  sending.then(settled, settled);
  await vi.advanceTimersByTimeAsync(4000);
  expect(settled).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1000);
  await expect(sending).rejects.toThrow("closed");
  expect(write).toHaveBeenCalledTimes(2);
});
