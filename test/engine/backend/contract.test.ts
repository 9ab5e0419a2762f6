import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import type { Backend } from "../../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { SEGMENT_FAMILY } from "../../../src/main/engine/backend/value-log/encoding.js";
import { scratchFolder } from "../../support/files.js";
import { FAMILIES, hex, openRocksDb, openValueLog, put, rowsOf } from "./support.js";

const backends: Record<string, () => Promise<Backend>> = {
  memory: async () => new MemoryBackend(FAMILIES),
  RocksDB: () => openRocksDb(scratchFolder(), "create"),
  "value log": async () => {
    const rocksDb = await openRocksDb(scratchFolder(), "create", [...FAMILIES, SEGMENT_FAMILY]);
    return (await openValueLog(rocksDb, scratchFolder(), 100_000)).log;
  },
};

describe.each(Object.entries(backends))("the %s backend", (_name, create) => {
  test("tells an empty value from none, and keeps families apart", async () => {
    const backend = await create();
    await backend.write([put("a", "01", ""), put("b", "02", "ff")]);
    const keys = [hex("01"), hex("02"), hex("01")];
    expect(await backend.get("a", keys)).toEqual([hex(""), undefined, hex("")]);
    expect(await backend.get("b", keys)).toEqual([undefined, hex("ff"), undefined]);
    expect(await backend.get("a", [])).toEqual([]);
  });

  test("scans half-open ranges in the order of unsigned bytes", async () => {
    const backend = await create();
    await backend.write(["ff", "80", "7f", "0000", "00"].map((key) => put("a", key, "01")));
    const keys = async (from?: string, to?: string) => {
      const range = {
        from: from === undefined ? from : hex(from),
        to: to === undefined ? to : hex(to),
      };
      return (await rowsOf(backend, "a", range)).map(([key]) => key);
    };
    expect(await keys()).toEqual(["00", "0000", "7f", "80", "ff"]);
    expect(await keys("0000", "80")).toEqual(["0000", "7f"]);
    expect(await keys("80")).toEqual(["80", "ff"]);
    for (const to of ["", "7f", "80"]) expect(await keys("80", to)).toEqual([]);
  });

  test("scans more rows than a page holds, and may be left early", async () => {
    const backend = await create();
    const keys = Array.from({ length: 1536 }, (_, at) => at.toString(16).padStart(4, "0"));
    await backend.write(keys.map((key) => put("a", key, key)));
    expect(await rowsOf(backend, "a")).toEqual(keys.map((key) => [key, key]));
    for await (const page of backend.scan("a")) {
      expect(page.length).toBeLessThan(keys.length);
      break;
    }
  });

  test("applies none of a batch that cannot be applied whole", async () => {
    const backend = await create();
    await expect(backend.write([put("a", "01", "01"), put("c", "01", "01")])).rejects.toThrow();
    await backend.write([put("a", "02", "02")]);
    expect(await rowsOf(backend, "a")).toEqual([["02", "02"]]);
  });

  test("applies writes that are in flight together in the order of their calls", async () => {
    const backend = await create();
    const sizes = Array.from({ length: 40 }, (_, at) => (at % 2 ? at : 200_000));
    await Promise.all(sizes.map((size) => backend.write([put("b", "01", "ab".repeat(size))])));
    expect(await rowsOf(backend, "b")).toEqual([["01", "ab".repeat(39)]]);
  });

  test("shares no buffer with a caller, in shared memory or not", async () => {
    const backend = await create();
    const value = Buffer.from(new SharedArrayBuffer(8)).fill(255).subarray(3, 5);
    await backend.write([{ ...put("b", "01", ""), value }]);
    value.fill(2);
    (await backend.get("b", [hex("01")]))[0]?.fill(3);
    expect(await rowsOf(backend, "b")).toEqual([["01", "ffff"]]);
  });

  test("keeps a snapshot through deletes and compaction, until it is released", async () => {
    const backend = await create();
    await backend.write([put("b", "01", "ff")]);
    const snapshot = backend.snapshot();
    await backend.write([{ type: "deleteRange", family: "b", from: hex("00"), to: hex("09") }]);
    await backend.compact("b");
    expect(await snapshot.get("b", [hex("01")])).toEqual([hex("ff")]);
    snapshot.release();
    await expect(snapshot.get("b", [hex("01")])).rejects.toMatchObject({ code: "CLOSED" });
  });

  test("agrees with a plain map on random batches and on the snapshots between them", async () => {
    const key = fc.constantFrom("00", "0000", "01", "7f", "80", "80ff", "fe", "ff");
    const type = fc.constantFrom("put", "put", "delete", "deleteRange");
    const step = fc.tuple(type, fc.constantFrom("a", "b"), key, key);
    const backend = await create();
    const model = { a: new Map<string, string>(), b: new Map<string, string>() };
    const moments = [];
    for (const steps of fc.sample(fc.array(step, { maxLength: 8 }), { seed: 1, numRuns: 100 })) {
      await backend.write(
        steps.map(([type, family, first, second]) => {
          const rows = model[family];
          const [from = "", to = ""] = [first, second].sort();
          if (type === "put") rows.set(first, second);
          else if (type === "delete") rows.delete(first);
          else for (const held of rows.keys()) if (from <= held && held < to) rows.delete(held);
          return { ...put(family, first, second), type, from: hex(from), to: hex(to) };
        }),
      );
      if (moments.length % 10 === 0) await backend.compact("b");
      const snapshot = backend.snapshot();
      onTestFinished(() => snapshot.release());
      const sorted = (rows: Map<string, string>) => [...rows].sort(([x], [y]) => (x < y ? -1 : 1));
      moments.push({ snapshot, a: sorted(model.a), b: sorted(model.b) });
    }
    for (const { snapshot, a, b } of moments)
      expect([await rowsOf(snapshot, "a"), await rowsOf(snapshot, "b")]).toEqual([a, b]);
  });
});
