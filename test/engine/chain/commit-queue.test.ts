import { expect, test, vi } from "vitest";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { CommitQueue } from "../../../src/main/engine/chain/writes/commit-queue.js";
import { Metrics } from "../../../src/main/engine/metrics.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { smallChain } from "../../support/chains.js";
import { backendOf, dumpTables, engineOf, open } from "../../support/engine.js";
import { isPending } from "../../support/gated-backend.js";
import { FAMILIES, put } from "../backend/support.js";

test("a group that fails frees no buffer while the one before is being written", async () => {
  const [writing, stopped] = [deferred(), deferred<unknown>()];
  const backend = Object.assign(new MemoryBackend(FAMILIES), {
    prepare: vi.fn().mockResolvedValueOnce(undefined).mockRejectedValue(new Error("no space")),
    write: () => writing.promise,
  });
  const group = { operations: [put("a", "01", "01")], needsSync: false, publish: vi.fn() };
  const queue = new CommitQueue(backend, new Metrics(), () => group, stopped.resolve);
  await queue.request().sealed;
  const { written } = queue.request();
  expect(await stopped.promise).toMatchObject({ code: "IO_ERROR" });
  expect(await isPending(Promise.allSettled([written]))).toBe(true);
  writing.resolve();
  await expect(written).rejects.toMatchObject({ code: "IO_ERROR" });
});

test("a change that throws halfway stops the writer, and none of it is stored", async () => {
  const chain = smallChain({ slots: 3 });
  const db = await open({ genesis: chain.genesis });
  const before = await dumpTables(backendOf(db));
  vi.spyOn(engineOf(db).forkChoice, "addBlock").mockImplementationOnce(() => {
    throw new Error("a bug");
  });
  await expect(db.importResponse(chain.response())).rejects.toThrow("a bug");
  await expect(db.flush()).rejects.toMatchObject({ code: "IO_ERROR" });
  expect(await dumpTables(backendOf(db))).toEqual(before);
});
