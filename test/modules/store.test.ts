import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import {
  getJson,
  getUint64,
  getValue,
  type LocalStore,
  openModuleStore,
  purgeModuleStore,
  setJson,
  setUint64,
  setValue,
} from "../../src/module-store.js";
import { scratchFolder } from "../support/files.js";
import { storeEntryUrl } from "../support/modules.js";

async function open(directory = scratchFolder(), maxStateBytes = 1e8, name = "a") {
  const store = await openModuleStore({ directory, name, maxStateBytes });
  onTestFinished(() => store.close());
  return store;
}

const bytes = (length: number, fill = 7) => new Uint8Array(length).fill(fill);
const entries = (store: LocalStore) => store.listKeys().map((key) => [key, store.get(key)]);
const hostError = (kind: string, code: number) =>
  expect.objectContaining({ name: "HostError", domain: "store", kind, code });

function fill(store: LocalStore, count: number): void {
  for (let index = 0; index < count; index++) store.set(`key/${index}`, bytes(200, index));
}

describe("a module store", () => {
  it("agrees with a map on reads, order and quota, through commits and rollbacks", async () => {
    const quota = 40;
    const store = await open(undefined, quota);
    const unit = fc.constantFrom("a", "/", "\0", "\ufeff", "\uffff", "😀");
    const key = fc.string({ unit, minLength: 1, maxLength: 2 });
    const step = fc.tuple(key, fc.option(fc.uint8Array({ maxLength: 12 })), unit);
    const size = (map: Map<string, Uint8Array>) =>
      [...map].reduce((sum, [k, v]) => sum + Buffer.byteLength(k) + v.length, 0);
    const sorted = (map: Map<string, Uint8Array>) =>
      [...map].sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    let committed = new Map<string, Uint8Array>();
    const property = fc.asyncProperty(fc.array(step), fc.boolean(), async (steps, commits) => {
      let model = committed;
      const rollback = new Error("roll back");
      const outcome = store.transaction((tx) => {
        for (const [key, value, prefix] of steps) {
          const next = new Map(model);
          if (value) next.set(key, value);
          else next.delete(key);
          const write = () => (value ? tx.set(key, value) : tx.delete(key));
          if (size(next) > quota) expect(write).toThrow(hostError("invalid-input", 1));
          else [model] = [next, write()];
          expect(tx.get(key)).toEqual(model.get(key));
          const keys = sorted(model).map(([key]) => key);
          expect(tx.listKeys(prefix)).toEqual(keys.filter((key) => key.startsWith(prefix)));
          const later = keys.filter((other) => Buffer.from(other).compare(Buffer.from(key)) > 0);
          expect(tx.listKeys("", { after: key, limit: 2 })).toEqual(later.slice(0, 2));
          expect(tx.listKeys(prefix, { after: key, limit: 1 })).toEqual(
            later.filter((key) => key.startsWith(prefix)).slice(0, 1),
          );
        }
        return commits ? undefined : rollback;
      });
      expect(await outcome.catch((error) => error)).toBe(commits ? undefined : rollback);
      if (commits) committed = model;
      expect(await store.transaction(entries)).toEqual(sorted(committed));
      expect(await store.usedBytes()).toBe(size(committed));
    });
    await fc.assert(property, { seed: 5, numRuns: 300 });
  });

  it("can shrink but not grow under a lowered quota", async () => {
    const directory = scratchFolder();
    const before = await open(directory);
    await before.transaction((tx) => tx.set("k", bytes(99)));
    await before.close();
    const store = await open(directory, 10);
    expect(await store.usedBytes()).toBe(100);
    await store.transaction((tx) => tx.set("k", bytes(49)));
    await expect(store.transaction((tx) => tx.set("l", bytes(0)))).rejects.toMatchObject({
      code: 1,
      data: '{"neededBytes":51,"maxStateBytes":10}',
    });
  });

  it("takes keys of 1 to 1,978 bytes, copies values, and ends with its transaction", async () => {
    const store = await open();
    const longest = "é".repeat(989);
    const leaked = await store.transaction((tx) => {
      for (const key of ["", `${longest}x`, "\ud800", 5 as never]) {
        expect(() => tx.set(key, bytes(1))).toThrow(hostError("invalid-input", 2));
        expect(() => tx.get(key)).toThrow(hostError("invalid-input", 2));
      }
      expect(() => tx.set("k", "text" as never)).toThrow(hostError("invalid-input", 3));
      const value = bytes(100_000);
      tx.set(longest, value);
      value.fill(0);
      tx.get(longest)!.fill(0);
      return tx;
    });
    expect(() => leaked.delete(longest)).toThrow(hostError("unavailable", 4));
    expect(await store.transaction((tx) => tx.listKeys(longest))).toEqual([longest]);
    expect(await store.transaction((tx) => tx.get(longest))).toEqual(bytes(100_000));
  });

  it("has typed helpers that refuse what they cannot hold or read", async () => {
    await (await open()).transaction((tx) => {
      setUint64(tx, "n", 2n ** 64n - 1n);
      setJson(tx, "j", { a: [1, "é"] });
      expect([getUint64(tx, "n"), getJson(tx, "j")]).toEqual([2n ** 64n - 1n, { a: [1, "é"] }]);
      expect([getUint64(tx, "x"), getJson(tx, "x")]).toEqual([undefined, undefined]);
      const misuses = [
        ...[-1, 0.5, 2 ** 53, 2n ** 64n].map((value) => () => setUint64(tx, "n", value)),
        ...[undefined, 1n, { a: Promise.resolve(1) }, [new Set([1])]].map(
          (value) => () => setJson(tx, "j", value),
        ),
        () => getUint64(tx, "j"),
        () => getJson(tx, "n"),
      ];
      for (const misuse of misuses) expect(misuse).toThrow(hostError("invalid-input", 3));
    });
  });

  it("keeps bigints and bytes, and refuses what it would lose", async () => {
    await (await open()).transaction((tx) => {
      const value = {
        slot: 2n ** 64n,
        roots: [bytes(3), null],
        $bigint: "text",
        $$: { $bytes: -1n },
      };
      setValue(tx, "v", value);
      expect(getValue(tx, "v")).toStrictEqual(value);
      expect(getJson(tx, "v")).toMatchObject({ roots: [{ $bytes: "0x070707" }, null] });
      expect(getValue(tx, "absent")).toBeUndefined();
      for (const lossy of [new Map(), new Date(), Number.NaN, [undefined], new Uint16Array(1)]) {
        expect(() => setValue(tx, "v", { lossy })).toThrow(hostError("invalid-input", 3));
      }
      expect(() => tx.listKeys("", { limit: 0 })).toThrow(hostError("invalid-input", 3));
    });
  });

  it.each(["", "..", "../a", "a/b", "a\\b", ".a", "a\n", "a".repeat(65)])(
    "refuses the name %j",
    (name) => expect(open(undefined, 1, name)).rejects.toThrow("plain file name"),
  );

  it("backs up, compacts and purges", async () => {
    const directory = scratchFolder();
    const store = await open(directory);
    await store.transaction((tx) => fill(tx, 5000));
    await store.backup(join(directory, "copy.mdb"));
    await expect(store.backup(join(directory, "copy.mdb"))).rejects.toThrow("overwrites nothing");
    await store.transaction((tx) => tx.listKeys().slice(1).forEach(tx.delete));
    const { beforeBytes, afterBytes } = await store.compact();
    expect(afterBytes).toBeLessThan(beforeBytes / 10);
    expect(await store.transaction(entries)).toEqual([["key/0", bytes(200, 0)]]);
    const copy = await open(directory, 0, "copy");
    expect(await copy.transaction((tx) => tx.listKeys())).toHaveLength(5000);
    await expect(open(directory)).rejects.toMatchObject({ code: "DATABASE_LOCKED" });
    await expect(purgeModuleStore(directory, "a")).rejects.toThrow("in use");
    await store.close();
    await expect(store.usedBytes()).rejects.toMatchObject({ code: "CLOSED" });
    await purgeModuleStore(directory, "a");
    expect(await (await open(directory)).usedBytes()).toBe(0);
  });

  it("reopens after deletes, which can leave its last pages unwritten", async () => {
    const directory = scratchFolder();
    const store = await open(directory);
    await store.transaction((tx) => fill(tx, 3000));
    await store.transaction((tx) => tx.listKeys().forEach(tx.delete));
    await store.close();
    expect(await (await open(directory)).usedBytes()).toBe(0);
  });

  it.each<[string, (file: Buffer) => Buffer]>([
    ["emptied", () => Buffer.alloc(0)],
    ["cut inside its header", (file) => file.subarray(0, 100)],
    ["cut in half", (file) => file.subarray(0, file.length / 2)],
    ["short of a page", (file) => file.subarray(0, -4096)],
    ["short of a byte", (file) => file.subarray(0, -1)],
    ["all garbage", (file) => file.fill("garbage")],
    ["garbage after its header", (file) => file.fill("garbage", 32_768)],
    [
      "changed in one value",
      (file) => file.fill(0, file.indexOf(bytes(200, 9)), file.indexOf(bytes(200, 9)) + 1),
    ],
  ])("refuses a file that is %s, and leaves it alone", async (_, damage) => {
    const directory = scratchFolder();
    const path = join(directory, "a.mdb");
    const store = await open(directory);
    await store.transaction((tx) => fill(tx, 1000));
    await store.close();
    const damaged = damage(readFileSync(path));
    writeFileSync(path, damaged);
    await expect(open(directory)).rejects.toMatchObject({
      code: "DATABASE_CORRUPT",
      message: expect.stringContaining(path),
    });
    expect(readFileSync(path).equals(damaged)).toBe(true);
    await purgeModuleStore(directory, "a");
    expect(statSync(path, { throwIfNoEntry: false })).toBeUndefined();
  });

  it("is locked by another process, and keeps only its commits when that is killed", async () => {
    const directory = scratchFolder();
    const script = `
      const { openModuleStore, setJson } = await import(${JSON.stringify(storeEntryUrl)});
      const store = await openModuleStore({ directory: process.argv[1], name: "a", maxStateBytes: 99 });
      await store.transaction((tx) => setJson(tx, "kept", 1));
      await store.transaction((tx) => { setJson(tx, "lost", 1); console.log(); for (;;); });`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", script, directory]);
    onTestFinished(() => void child.kill("SIGKILL"));
    await once(child.stdout, "data");
    await expect(purgeModuleStore(directory, "a")).rejects.toMatchObject({
      code: "DATABASE_LOCKED",
    });
    child.kill("SIGKILL");
    await once(child, "exit");
    expect(await (await open(directory)).transaction((tx) => tx.listKeys())).toEqual(["kept"]);
  });
});
