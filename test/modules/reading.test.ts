import { describe, expect, it } from "vitest";
import { createHttpHandler } from "../../src/http.js";
import { showValue } from "../../src/shared/modules/store/display-value.js";
import { smallChain } from "../support/chains.js";
import { importAll, open } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { listen } from "../support/http.js";
import { writeModule } from "../support/modules.js";

const chain = smallChain({ slots: 9 });

/** A module at slot 5, in which every block rewrites every key. */
async function running() {
  const datadir = scratchFolder();
  const db = await open({ datadir, genesis: chain.genesis });
  const source = `export function onEvent({ block }, store) {
    if (block) for (const key of ["k/..", "k/a b+c&d", "k/é\\u2028", "z"]) lib.setUint64(store, key, block.slot);
  }`;
  await db.modules.load(writeModule(datadir, "a", source));
  const advance = (from: number, to: number) =>
    importAll(db, chain.response(from, to)).then(() => db.modules.caughtUp());
  await advance(1, 5);
  return { db, advance };
}

describe("a view", () => {
  it("stays at its commit, pages, and ends with its module", async () => {
    const { db, advance } = await running();
    const view = await db.modules.openView("a");
    await advance(6, 9);
    expect([view.status.cursor?.slot, (await view.get("z"))?.[0]]).toEqual([5, 5]);
    const first = await view.listEntries("k/", { limit: 2 });
    const second = await view.listEntries("k/", { after: first.next, limit: 1 });
    expect([...first.entries, ...second.entries].map(({ value }) => value[0])).toEqual([5, 5, 5]);
    expect(second.next).toBeUndefined();
    await expect(view.get("")).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    await expect(db.modules.compact("a")).rejects.toMatchObject({ code: "DATABASE_LOCKED" });
    await db.modules.remove("a");
    await expect(view.get("z")).rejects.toMatchObject({ code: "CLOSED" });

    const views = await Promise.all(Array.from({ length: 32 }, () => db.modules.openView("a")));
    await expect(db.modules.openView("a")).rejects.toMatchObject({ code: "BUSY" });
    await views[0]!.close();
    expect((await views[1]!.get("z"))?.[0]).toBe(9);
  });
});

describe("a value as JSON", () => {
  it("is never rounded", () => {
    const large = Buffer.from('{"n":18446744073709551615}');
    expect(() => showValue("k", large, "json")).toThrow("18446744073709551615 would be rounded");
    expect(showValue("k", large, "auto")).toEqual({ type: "text", value: String(large) });
    for (const number of [
      "3.14159265358979323846",
      "9007199254740993.0",
      "0.12345678901234567",
      "1e400",
      "1e-400",
    ])
      expect(() => showValue("k", Buffer.from(`[${number}]`), "json")).toThrow("would be rounded");
    const exact = '[ 9007199254740991, "18446744073709551615", 0.30000000000000004, 1.50E3 ]';
    expect(showValue("k", Buffer.from(exact), "json").value).toEqual(JSON.parse(exact));
  });
});

describe("the module routes", () => {
  async function serving() {
    const node = await running();
    const base = await listen(createHttpHandler(node.db));
    const get = async (path: string) => {
      const response = await fetch(
        base + (path.startsWith("/lean") ? path : `/lean/v0/modules${path}`),
      );
      return { status: response.status, ...((await response.json()) as { next: string }) };
    };
    return { ...node, get };
  }

  it("give status, a value, and pages that all come from one commit", async () => {
    const { db, advance, get } = await serving();
    const cursor = { slot: 5, root: chain.at(5).root };
    expect(await get("")).toMatchObject({ modules: [{ name: "a", state: "running", cursor }] });
    expect(await get(`/a/value?key=${encodeURIComponent("k/a b+c&d")}`)).toMatchObject({
      cursor,
      type: "uint64",
      value: "5",
    });
    const first = await get("/a/entries?prefix=k/&limit=2&as=hex");
    expect(first).toMatchObject({ entries: [{ key: "k/.." }, { key: "k/a b+c&d" }] });
    await advance(6, 9);
    expect(await get(first.next)).toMatchObject({
      cursor,
      entries: [{ key: "k/é\u2028", value: "0x0500000000000000" }],
      next: null,
    });
    expect(await get(first.next)).toMatchObject({ status: 404 });
    await db.modules.remove("a");
    expect(await get("/a")).toMatchObject({
      state: "unloaded",
      cursor: chain.tip,
      has_error: false,
    });
    expect(await get("/a/keys?after=k/z&limit=2")).toMatchObject({
      keys: ["k/é\u2028", "z"],
      next: null,
    });
  });

  it("say with the data that its module is parked", { tags: "long" }, async () => {
    const { db, advance, get } = await serving();
    expect(await get("/a/value?key=z")).toMatchObject({ has_error: false });
    await db.modules.remove("a");
    const failing = 'export const onEvent = () => new Error("no");';
    await db.modules.load(writeModule(scratchFolder(), "a", failing, "max_failures = 1"));
    await expect(advance(6, 6)).rejects.toThrow("is parked");
    for (const path of ["/a/value?key=z", "/a/keys", "/a/entries"])
      expect(await get(path), path).toMatchObject({ status: 200, has_error: true });
  });

  it("refuse bad requests, and outlast walks that are never finished", {
    tags: "long",
  }, async () => {
    const { get } = await serving();
    const statuses = {
      "/b": 404,
      "/a/value?key=x": 404,
      "/a/value": 400,
      "/a/keys?limit=0": 400,
      "/a/entries?as=json": 400,
      "/a/entries?as=x": 400,
      "/.a": 400,
    };
    for (const [path, status] of Object.entries(statuses))
      expect(await get(path), path).toMatchObject({ status });
    for (let walk = 0; walk < 40; walk++)
      expect(await get("/a/keys?limit=1")).toMatchObject({ status: 200 });
  });
});
