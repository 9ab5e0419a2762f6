// A block's bytes come in through shared buffers that are used again, whatever their source.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { type Database, type DirectSource, readResponseFile } from "../../../src/index.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { MIB } from "../../../src/shared/constants.js";
import { SignedBlock } from "../../../src/shared/ssz/containers.js";
import { withPieces } from "../../../src/shared/wire/byte-source.js";
import { watchBuffers } from "../../support/buffers.js";
import { clockAt, smallChain, stallingAfter, withWrongStateRoot } from "../../support/chains.js";
import { collect, importAll, open, responseOf } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { sampled } from "../../support/sampled.js";

const SLOTS = 120;
const chain = smallChain({ slots: SLOTS, proofBytes: 190_000 });
const response = responseOf(chain.blocks);
const { genesis } = chain;
const openWatched = async (workers = 0) => {
  const options = { datadir: scratchFolder(), genesis, clock: clockAt(genesis, SLOTS), workers };
  const db = await open({ ...options, tuning: { slabBytes: MIB } });
  return { db, buffers: watchBuffers(db) };
};

/** Gives at most `stepBytes` at a time, and insists on shared memory. */
function directly(bytes: Buffer, stepBytes = Number.POSITIVE_INFINITY) {
  let at = 0;
  return {
    async readInto(target: Uint8Array) {
      expect(target.buffer).toBeInstanceOf(SharedArrayBuffer);
      const count = bytes.copy(target, 0, at, Math.min(bytes.length, at + stepBytes));
      at += count;
      return count;
    },
    close: vi.fn(),
  };
}

async function expectWholeChain(db: Database) {
  const stored = await Promise.all(chain.blocks.map(({ root }) => db.getBlock(root)));
  expect(stored.map((block) => sha256(block!.ssz!))).toEqual(
    chain.blocks.map(({ ssz }) => sha256(ssz)),
  );
}

describe("an import", () => {
  sampled([0, 1])("with %i workers reads a direct source into a few buffers", async (workers) => {
    const { db, buffers } = await openWatched(workers);
    const source = directly(response, 777_777);
    await importAll(db, source);
    expect(source.close).toHaveBeenCalledOnce();
    expect(buffers.inUse()).toBe(0);
    expect(buffers.allocated()).toBeLessThan(buffers.taken() / 2);
    await expectWholeChain(db);
  });

  test("stands though its source fails to close", async () => {
    const { db } = await openWatched();
    const source = directly(response);
    source.close.mockImplementation(() => expect.unreachable());
    expect((await importAll(db, source)).imported).toBe(SLOTS);
  });

  test("reads a file without iterating it, and the file can still be iterated", async () => {
    const path = join(scratchFolder(), "blocks.ssz_snappy");
    writeFileSync(path, response);
    const { db } = await openWatched();
    const file = readResponseFile(path);
    const next = vi.spyOn(file, "next");
    await importAll(db, file);
    expect(next).not.toHaveBeenCalled();
    await expectWholeChain(db);
    async function* copied() {
      for await (const piece of readResponseFile(path)) yield Buffer.from(piece);
    }
    expect(sha256(await collect(copied()))).toBe(sha256(response));
  });

  test.each([
    ["a cut", () => [response.subarray(0, -5)], "DECODE_ERROR"],
    [
      "a bad block",
      () => [responseOf([...chain.between(1, 30), withWrongStateRoot(chain.at(31))]), response],
      "STATE_ROOT_MISMATCH",
    ],
    [
      "a count past the buffer",
      () => ({ readInto: async () => 2 ** 30, close() {} }),
      "INVALID_ARGUMENT",
    ],
    [
      "a failed read",
      () => ({ readInto: () => Promise.reject(new Error("gone")), close() {} }),
      "SOURCE_FAILED",
    ],
  ])("returns every buffer after %s", async (_, source, code) => {
    const { db, buffers } = await openWatched();
    expect((await db.importResponse(source())).failure?.code).toBe(code);
    await expect.poll(buffers.inUse).toBe(0);
  });

  test("that is aborted keeps a buffer for as long as its source may write to it", async () => {
    const { db, buffers } = await openWatched();
    const [stop, read] = [new AbortController(), deferred<number>()];
    const source: DirectSource = {
      readInto() {
        setImmediate(() => stop.abort());
        return read.promise;
      },
      close: vi.fn(),
    };
    expect((await db.importResponse(source, stop)).failure?.code).toBe("ABORTED");
    expect(source.close).toHaveBeenCalledOnce();
    expect(buffers.inUse()).toBe(1);
    read.resolve(0);
    await expect.poll(buffers.inUse).toBe(0);
  });
});

describe("a sync", () => {
  const directPeer = (id: string) => {
    const plain = chain.peer(id);
    return {
      ...plain,
      async requestRange(request: Uint8Array, signal: AbortSignal) {
        const bytes = await collect(await plain.requestRange(request, signal));
        return withPieces(directly(bytes), () => expect.unreachable("the answer was iterated"));
      },
    };
  };

  test.each([MIB, 8 * MIB])(
    "reads direct answers within %i bytes ahead",
    { tags: "long" },
    async (aheadBytes) => {
      const { db, buffers } = await openWatched(1);
      const result = await db.syncFrom(["a", "b", "c"].map(directPeer), { aheadBytes });
      expect(result).toMatchObject({ outcome: "synced", imported: SLOTS, faults: [] });
      await expect.poll(buffers.inUse).toBe(0);
      expect(buffers.allocatedBytes()).toBeLessThan(2 * aheadBytes + MIB);
      await expectWholeChain(db);
    },
  );

  test("counts a whole buffer for an answer of one tiny block", async () => {
    const { db, buffers } = await openWatched();
    const tiny = ({ ssz }: { ssz: Uint8Array }) => ({
      ssz: SignedBlock.serialize({
        ...SignedBlock.deserialize(ssz),
        proof: { proof: Buffer.of(1) },
      }),
    });
    // The first slots never come, so all that follows them has to wait.
    const answer = (blocks: typeof chain.blocks) =>
      blocks[0]?.slot === 1 ? stallingAfter() : [responseOf(blocks.slice(0, 1).map(tiny))];
    const peers = ["a", "b", "c", "d"].map((id) => chain.peer(id, answer));
    await db.syncFrom(peers, { aheadBytes: MIB, rangeSlots: 1, signal: AbortSignal.timeout(500) });
    expect(buffers.taken()).toBeGreaterThan(1);
    expect(buffers.allocatedBytes()).toBeLessThanOrEqual(MIB);
    await expect.poll(buffers.inUse).toBe(0);
  });

  test("returns every buffer after bad peers", async () => {
    const { db, buffers } = await openWatched();
    const peers = [
      chain.peer("invalid", (blocks) => [responseOf(blocks.map(withWrongStateRoot))]),
      chain.peer("cut", (blocks) => [responseOf(blocks).subarray(0, -9)]),
      chain.peer("stalling", (blocks) => stallingAfter(responseOf(blocks.slice(0, 3)))),
      chain.peer("honest"),
    ];
    expect((await db.syncFrom(peers)).outcome).toBe("synced");
    await expect.poll(buffers.inUse).toBe(0);
    await expectWholeChain(db);
  });
});
