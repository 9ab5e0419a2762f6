import { expect, test } from "vitest";
import { VerityError } from "../../src/index.js";
import { InFlight } from "../../src/shared/async/in-flight.js";
import { exponentialBackoff, onCode, retry, supervise } from "../../src/shared/async/retry.js";

const fail = (code) => Promise.reject(new VerityError(code, "failed"));

test("a backoff doubles up to its limit", () => {
  expect([1, 2, 3, 4, 2000].map(exponentialBackoff(100, 500))).toEqual([100, 200, 400, 500, 500]);
});

test.each([
  ["BUSY", [0, 1, 2]],
  ["CLOSED", [0]],
])("only the given code is retried, and only so often: %s", async (code, expected) => {
  const seen: number[] = [];
  const attempt = (failures: number) => seen.push(failures) && fail(code);
  await expect(retry(attempt, { shouldRetry: onCode("BUSY", 3) })).rejects.toMatchObject({ code });
  expect(seen).toEqual(expected);
});

test("an abort ends the wait before a retry", async () => {
  const stop = new AbortController();
  const backoff = () => {
    setImmediate(() => stop.abort());
    return 2 ** 30;
  };
  const retrying = retry(() => fail("BUSY"), {
    backoff,
    signal: stop.signal,
    shouldRetry: () => true,
  });
  await expect(retrying).rejects.toMatchObject({ code: "ABORTED" });
});

test("a healthy run resets a supervisor's count of failures", async () => {
  const counts: number[] = [];
  const run = (markHealthy: () => void) => {
    if (counts.length === 2) markHealthy();
    return fail("WORKER_FAILED");
  };
  const shouldRetry = (_, failures: number) => counts.push(failures) > 0 && failures < 3;
  await supervise(run, { backoff: () => 1, signal: new AbortController().signal, shouldRetry });
  expect(counts).toEqual([1, 2, 1, 2, 3]);
});

test("a limit refuses with BUSY, and a second release frees no second place", async () => {
  const calls = new InFlight("calls", 2);
  const [first, second] = [calls.acquire(), calls.acquire()];
  expect(() => calls.acquire()).toThrow(expect.objectContaining({ code: "BUSY" }));
  first();
  first();
  expect(calls.count).toBe(1);
  setImmediate(second);
  await calls.drain();
  expect(calls.count).toBe(0);
});

test("a supervisor's own failure is thrown", async () => {
  const options = { backoff: () => 1, signal: new AbortController().signal };
  const supervising = supervise(() => fail("WORKER_FAILED"), {
    ...options,
    shouldRetry: () => fail("IO_ERROR"),
  });
  await expect(supervising).rejects.toMatchObject({ code: "IO_ERROR" });
});
