// A read-only open that misses a segment, beside a writer that may have removed it.
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { RocksDbBackend } from "../../../src/main/engine/backend/rocksdb/rocksdb-backend.js";
import {
  createChainStore,
  DEFAULT_STORE_TUNING,
  openChainReader,
  openChainStore,
} from "../../../src/main/engine/store/datadir.js";
import { tables } from "../../../src/main/engine/store/schema.js";
import { scratchFolder } from "../../support/files.js";

const family = tables.proofs.name;
const tuning = { ...DEFAULT_STORE_TUNING, segmentBytes: 1 };

test("expiry is a change, however many reads meet it, and a loss is corruption", async () => {
  const datadir = scratchFolder();
  await createChainStore(datadir, tuning, async (backend) => {
    for (const key of [1, 2, 3, 4])
      await backend.write([{ type: "put", family, key: Buffer.of(key), value: randomBytes(5000) }]);
  });
  const reader = await openChainReader(datadir, tuning);
  onTestFinished(() => reader.close());
  const writer = await openChainStore(datadir, "read-write", tuning);
  onTestFinished(() => writer.close());
  const expireBelow = async (key: number) => {
    await writer.write([{ type: "deleteRange", family, from: Buffer.of(0), to: Buffer.of(key) }]);
    await writer.compact(family);
  };
  const codeAt = (key: number) => reader.get(family, [Buffer.of(key)]).catch(({ code }) => code);
  const opens = vi.spyOn(RocksDbBackend, "open");
  onTestFinished(() => opens.mockRestore());

  await expireBelow(3);
  const codes = await Promise.all([1, 2, 1, 2, 1, 2].map(codeAt));
  expect(new Set(codes)).toEqual(new Set(["DATABASE_CHANGED"]));
  expect(opens).toHaveBeenCalledTimes(1);

  await expireBelow(4);
  expect(await codeAt(3)).toBe("DATABASE_CHANGED");
  rmSync(join(datadir, "chain", "proofs", "00000004.segment"));
  expect(await codeAt(4)).toBe("DATABASE_CORRUPT");
});
