// Served blocks are framed by a worker, in shared buffers that are used again.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { encodeBlocksByRangeRequest, encodeBlocksByRootRequest } from "../../../src/index.js";
import { RESPONSE_TIMEOUT_MS } from "../../../src/shared/constants.js";
import { decodeResponse } from "../../../src/shared/wire/chunks.js";
import { watchBuffers } from "../../support/buffers.js";
import { smallChain } from "../../support/chains.js";
import { collect, engineOf, responseOf } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";

const chain = smallChain({ slots: 150, proofBytes: 70_000 });
const everything = encodeBlocksByRangeRequest(1, 150);

async function start(workers = 0) {
  const datadir = scratchFolder();
  const db = await chain.engine({ datadir, workers });
  return { db, datadir, buffers: watchBuffers(db) };
}

async function* copied(pieces: AsyncIterable<Uint8Array>) {
  for await (const piece of pieces) yield Buffer.from(piece);
}

test.each([0, 1])("with %i workers, both kinds of answer hold the same bytes", async (workers) => {
  const { db, buffers } = await start(workers);
  const tasks = vi.spyOn(engineOf(db).pool, "run");
  const expected = sha256(responseOf(chain.blocks));
  const byRoot = encodeBlocksByRootRequest(chain.blocks.map(({ root }) => root));
  // These pieces are kept past the end, by when every buffer has been overwritten.
  expect(sha256(await collect(db.serve.blocksByRange(everything)))).toBe(expected);
  expect(sha256(await collect(copied(db.serve.shared.blocksByRange(everything))))).toBe(expected);
  expect(sha256(await collect(copied(db.serve.shared.blocksByRoot(byRoot))))).toBe(expected);
  expect(new Set(tasks.mock.calls.map(([kind]) => kind))).toEqual(new Set(["frameBlocks"]));
  expect(buffers.inUse()).toBe(0);
  expect(buffers.allocated()).toBeLessThan(buffers.taken() / 4);
});

test("a shared piece outlasts its response's time limit, and nothing else does", async () => {
  const { db, buffers } = await start();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const shared = db.serve.shared.blocksByRange(everything)[Symbol.asyncIterator]();
  const { value: piece } = await shared.next();
  await db.serve.blocksByRange(everything)[Symbol.asyncIterator]().next();
  expect(piece.buffer).toBeInstanceOf(SharedArrayBuffer);
  vi.advanceTimersByTime(RESPONSE_TIMEOUT_MS);
  vi.useRealTimers();
  await expect.poll(buffers.inUse).toBe(1);
  expect(sha256(piece)).toBe(sha256(responseOf(chain.between(1, 16))));
  expect([...decodeResponse((await shared.next()).value)].map(({ code }) => code)).toEqual([2]);
  expect(buffers.inUse()).toBe(0);
});

test("a reader that hangs up leaves no buffer in use", async () => {
  const { db, buffers } = await start();
  for (const handlers of [db.serve, db.serve.shared])
    for await (const _ of handlers.blocksByRange(everything)) break;
  expect([buffers.taken() > 0, buffers.inUse()]).toEqual([true, 0]);
});

test("a damaged proof is never sent, and is named", async () => {
  const { db, datadir, buffers } = await start(1);
  const folder = join(datadir, "chain/proofs");
  const segment = join(folder, readdirSync(folder)[0]!);
  const bytes = readFileSync(segment);
  bytes[30_000]! ^= 1;
  writeFileSync(segment, bytes);
  const codes: number[] = [];
  await expect(async () => {
    for await (const piece of db.serve.shared.blocksByRange(everything))
      codes.push(...[...decodeResponse(piece)].map(({ code }) => code));
  }).rejects.toMatchObject({ code: "DATABASE_CORRUPT", table: "block_proofs" });
  expect([codes, buffers.inUse()]).toEqual([[2], 0]);
});
