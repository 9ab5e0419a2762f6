import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { copyModuleStores, DatadirStores } from "../../src/main/modules/module-stores.js";
import { scratchFolder } from "../support/files.js";
import { dump, writeModule } from "../support/modules.js";
import { sampled } from "../support/sampled.js";
import { eventsOf, MANUAL, PATIENTLY, recorder, slotsUpTo, startHost } from "./support.js";

describe("delivery", () => {
  it("catches up, follows a reorg and lets finality go backwards", async () => {
    const { host, feed, datadir, load } = startHost();
    const [one, two] = feed.extend([1, 2, 3]);
    feed.set({ finalized: two });
    await load("a", recorder(), MANUAL);
    await host.caughtUp();
    const [four] = feed.extend([4], one);
    feed.set({ finalized: one });
    await host.caughtUp("a");
    expect(await eventsOf(datadir)).toBe("+1+2+3f2-3-2+4f1");
    expect(host.list()).toMatchObject([{ state: "running", cursor: four, lagSlots: 0 }]);
    feed.set({ head: one });
    await host.caughtUp();
    expect(host.list()).toMatchObject([{ cursor: one, finalized: one }]);
  });

  it("undoes a reorg by itself if the manifest does not say how", async () => {
    const { host, feed, datadir, load } = startHost();
    const [one] = feed.extend([1, 2, 3]);
    await load("a", recorder());
    await host.caughtUp();
    feed.extend([4], one);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+4");
  });

  it("unwinds a deep reorg that happened while the module was removed", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, load } = startHost();
    const slots = slotsUpTo(100);
    feed.extend(slots);
    await load("a", recorder(), MANUAL);
    await host.caughtUp();
    await host.remove("a");
    feed.extend([7], feed.anchor);
    await load("a", recorder(), MANUAL);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe(`+${slots.join("+")}-${slots.toReversed().join("-")}+7`);
  });

  it("lets a waiter go while the chain grows faster than the module reads", {
    tags: "long",
  }, async () => {
    const { host, feed, load } = startHost();
    feed.extend(slotsUpTo(100));
    const readBlocks = feed.readBlocks.bind(feed);
    feed.readBlocks = (blocks) => {
      const { slot } = feed.durable().head;
      if (feed.reads < 20) feed.extend(slotsUpTo(600).map((step) => slot + step));
      return readBlocks(blocks);
    };
    await load("a", "export function onEvent() {}");
    await host.caughtUp();
    expect(host.list()[0]!.cursor.slot).toBeGreaterThanOrEqual(100);
    expect(feed.reads).toBeLessThan(20);
  });

  it("gives a module long lists and large values whole", { tags: "long" }, async () => {
    const { host, feed, datadir, load } = startHost();
    const source = `export function init(_, store) {
        for (let key = 10_000; key < 19_000; key++) store.set("k\\u2028" + key, new Uint8Array(0));
        store.set("large", new Uint8Array(5e6).fill(1, -1));
      }
      export function onEvent(_, store) {
        const page = store.listKeys("k", { after: "k\\u202810000", limit: 5000 });
        lib.setJson(store, "seen", [store.listKeys("k").length, page.at(-1), store.get("large").indexOf(1)]);
      }`;
    feed.extend([1]);
    await load("a", source, "max_failures = 1");
    await host.caughtUp();
    expect(JSON.parse((await dump(datadir, "a")).seen!)).toEqual([9000, "k\u202815000", 4_999_999]);
  });

  it("keeps the cursor outside the keys and the quota", { tags: "long" }, async () => {
    const { host, feed, datadir, load } = startHost();
    const [head] = feed.extend([1]);
    await load("a", "export default { onEvent() {} };", "max_state_bytes = 0");
    await host.caughtUp();
    expect(host.list()).toMatchObject([{ cursor: head, usedBytes: 0 }]);
    expect(await dump(datadir, "a")).toEqual({});
  });

  it("parks a module whose cursor is unknown, before its init runs", { tags: "long" }, async () => {
    const first = startHost();
    first.feed.extend([1]);
    await first.load("a", recorder());
    await first.host.caughtUp();
    await first.host.close();
    const { host, datadir, load } = startHost(undefined, first.datadir);
    await load("a", `${recorder()} export const init = (_, store) => store.delete("events");`);
    await expect(host.caughtUp()).rejects.toThrow(/parked: .* does not know its cursor/);
    expect(await eventsOf(datadir)).toBe("+1");
  });

  it("neither reads nor waits on the chain for a blocked module, and stops it", async () => {
    const { host, feed, log, load } = startHost();
    feed.extend([1]);
    const block =
      'console.log("blocked"); await new Promise(setImmediate); for (;;) store.listKeys();';
    await load("a", recorder(block), "call_timeout_ms = 3_600_000");
    await expect.poll(() => log, PATIENTLY).toContain("module a: blocked");
    feed.extend([2, 3]);
    await host.compact("a");
    expect(feed).toMatchObject({ reads: 1, waiting: 0 });
    expect(host.list()).toMatchObject([{ lagSlots: 3, usedBytes: 0 }]);
    const waiting = expect(host.caughtUp()).rejects.toMatchObject({ code: "CLOSED" });
    await host.close();
    await waiting;
  });
});

describe("a failing module", () => {
  const hostError = '{ domain: "mine", kind: "denied", code: 7, message: "no" }';
  sampled([
    ["throws", 'throw new TypeError("no")', "TypeError: no", ""],
    ["returns an error", `return new lib.HostError(${hostError})`, "no (mine, denied, code 7)", ""],
    ["passes its quota", 'store.set("k", new Uint8Array(99))', "quota", "max_state_bytes = 50"],
    ["spins", 'for (;;) store.listKeys("e")', "timed out after 1500 ms", "call_timeout_ms = 1500"],
    ["never settles", "await new Promise(() => {})", "timed out", "call_timeout_ms = 1500"],
    ["exits", "process.exit(3)", "exited with status 3", ""],
    [
      "runs out of memory",
      "for (const all = []; ; ) all.push(new Array(1000).fill(0))",
      "memory limit",
      "max_memory_mb = 32",
    ],
    [
      "hoards Buffers",
      "const all = Array.from({ length: 60 }, () => Buffer.alloc(1e7, 1)); for (;;) all.at(0)",
      "memory limit",
      "max_memory_mb = 32\ncall_timeout_ms = 100_000",
    ],
    ["is killed", 'process.kill(process.pid, "SIGKILL")', "ended by SIGKILL", ""],
  ])("that %s is parked with only its earlier calls kept", async (_, fault, cause, settings) => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1, 2, 3, 4]);
    await load("a", recorder(`if (slot === 3) { ${fault}; }`), `max_failures = 2\n${settings}`);
    await load("b", recorder());
    await expect(host.caughtUp("a")).rejects.toMatchObject({ code: "MODULE_FAILED" });
    const { state, error } = host.list()[0]!;
    expect(state).toBe("parked");
    expect(error).toContain("block-applied at slot 3 failed");
    expect(error).toContain(cause);
    expect(await eventsOf(datadir)).toBe("+1+2");
    await host.caughtUp("b");
    expect(await new DatadirStores(datadir).listStores()).toMatchObject([{ error }, { name: "b" }]);

    writeModule(datadir, "a", recorder());
    await host.reload("a");
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2+3+4");
  });

  it("shows its own stack, and no frame of the host's", async () => {
    const { host, feed, load } = startHost();
    feed.extend([7]);
    await load("a", `${recorder("parse();")}\nfunction parse() { null.x; }`, "max_failures = 1");
    await expect(host.caughtUp()).rejects.toThrow(
      /at slot 7 failed: TypeError: .*\n {4}at parse \(.*a\.mjs:\d+:\d+\)\n {4}at .*onEvent .*a\.mjs:\d+:\d+\)$/,
    );
  });

  it("has its own heap limit, whatever NODE_OPTIONS says", async () => {
    vi.stubEnv("NODE_OPTIONS", "--max-old-space-size=4096");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { host, datadir, load } = startHost();
    const source = `import v8 from "node:v8"; export function onEvent() {}
      export const init = (_, store) => lib.setJson(store, "mb", v8.getHeapStatistics().heap_size_limit / 2 ** 20);`;
    await load("a", source, "max_memory_mb = 64");
    await host.caughtUp();
    expect(Number((await dump(datadir, "a")).mb)).toBeLessThan(300);
  });

  it("is timed out when work that it did not await spins", { tags: "long" }, async () => {
    const { host, feed, load } = startHost();
    feed.extend([1]);
    const delays = [1, 3, 5];
    for (const hops of delays) {
      const spin = `for (let hop = 0; hop < ${hops}; hop++) await 0; for (;;) Atomics.wait(cell, 0, 0);`;
      const source = `const cell = new Int32Array(new SharedArrayBuffer(4));
        export function onEvent() { (async () => { ${spin} })(); }`;
      await load(`a${hops}`, source, "max_failures = 1\ncall_timeout_ms = 1500");
    }
    for (const hops of delays) await expect(host.caughtUp(`a${hops}`)).rejects.toThrow("timed out");
  });

  it("is restarted fresh, and not parked while it makes progress", { tags: "long" }, async () => {
    const { host, feed, datadir, load } = startHost();
    feed.extend(slotsUpTo(7));
    const source = `let calls = 0; ${recorder("if (++calls === 3) process.exit(1);")}`;
    await load("a", source, "max_failures = 2");
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2+3+4+5+6+7");
  });

  it("is restarted when it dies between events", { tags: "long" }, async () => {
    const { host, load } = startHost();
    const init = 'export function init() { setTimeout(() => { throw new Error("late"); }, 50); }';
    await load("a", init + recorder(), "max_failures = 2");
    await expect.poll(() => host.list(), PATIENTLY).toMatchObject([{ state: "parked" }]);
    expect(host.list()[0]!.error).toContain("late");
  });

  it("leaves the old state whole when its migration fails", { tags: "long" }, async () => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1]);
    await load("a", recorder());
    await host.caughtUp();
    const migration = `${recorder()}
      export function init(config, store) {
        store.set(config.key, store.get("events"));
        store.delete("events");
        if (config.fails) throw new Error("halfway");
      }`;
    const settings = 'max_failures = 1\n[config]\nkey = "v2"\n';
    writeModule(datadir, "a", migration, `${settings}fails = true`);
    await expect(host.reload("a")).rejects.toThrow("init failed: halfway");
    expect(await dump(datadir, "a")).toEqual({ events: '"+1"' });
    writeModule(datadir, "a", migration, settings);
    await host.reload("a");
    await host.caughtUp();
    expect(await dump(datadir, "a")).toEqual({ v2: '"+1"' });
  });

  it("stops nothing else when its code, manifest or store is faulty", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, load } = startHost();
    mkdirSync(join(datadir, "modules"));
    writeFileSync(join(datadir, "modules/damaged.mdb"), "garbage");
    await load("a", recorder());
    await expect(load("a", recorder())).rejects.toThrow("loaded already");
    await expect(load("damaged", recorder())).rejects.toMatchObject({ code: "DATABASE_CORRUPT" });
    await load("empty", "", "max_failures = 1");
    await expect(host.caughtUp("empty")).rejects.toThrow("exports no function named onEvent");
    writeFileSync(join(datadir, "a.toml"), "name =");
    await expect(host.reload("a")).rejects.toMatchObject({ code: "INVALID_MANIFEST" });
    feed.extend([1]);
    await host.caughtUp("a");
    expect(await eventsOf(datadir)).toBe("+1");
  });
});

describe("a reload", () => {
  sampled([
    ["a syntax error", "export function onEvent( {", /SyntaxError: .*\n.*a\.mjs:2/],
    ["no handler", "", /exports no function/],
    ["a missing import", 'import "absent";', /Cannot find package 'absent'/],
    ["an exit", "process.exit(4);", /exited with status 4/],
    ["a hung init", `${recorder()} export function init() { for (;;); }`, /init failed: timed out/],
  ])("to a version with %s leaves the old one running, and says so", async (_, source, cause) => {
    const { host, feed, datadir, log, load } = startHost();
    feed.extend([1]);
    await load("a", recorder());
    await host.caughtUp();
    writeModule(datadir, "a", source, "call_timeout_ms = 300");
    const reloading = host.reload("a");
    feed.extend([2]);
    await expect(reloading).rejects.toThrow(cause);
    expect(log).toEqual([expect.stringContaining("its old version keeps running")]);
    feed.extend([3]);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2+3");
  });

  it("to a version that could not go on from the cursor leaves the old one running", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, log, load } = startHost();
    const [one] = feed.extend([1, 2]);
    const stuck = 'if (sign === "-") { console.log("stuck"); await new Promise(() => {}); }';
    await load("a", recorder(stuck), `${MANUAL}call_timeout_ms = 3_600_000`);
    await host.caughtUp();
    feed.extend([3], one);
    await expect.poll(() => log, PATIENTLY).toContain("module a: stuck");
    writeModule(datadir, "a", recorder(), 'reverts = "automatic"');
    await expect(host.reload("a")).rejects.toThrow(/keeps running: .* its 0 undo records/);
    expect(host.list()).toMatchObject([{ state: "running" }]);
  });

  it("replaces a version that is stuck in a call", { tags: "long" }, async () => {
    const { host, feed, datadir, log, load } = startHost();
    feed.extend([1]);
    await load(
      "a",
      recorder('console.log("stuck"); await new Promise(() => {});'),
      "call_timeout_ms = 3_600_000",
    );
    await expect.poll(() => log, PATIENTLY).toContain("module a: stuck");
    writeModule(datadir, "a", recorder());
    await host.reload("a");
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1");
  });
});

describe("verity-db/module-store", () => {
  sampled([
    ["a.mjs", 'import { setJson } from "verity-db/module-store"; export const onEvent ='],
    ["a.cjs", 'const { setJson } = require("verity-db/module-store"); exports.onEvent ='],
  ])("resolves for an %s that has no copy of it", async (entry, start) => {
    const { host, feed, datadir } = startHost();
    const folder = scratchFolder();
    writeFileSync(join(folder, entry), `${start} (_, store) => setJson(store, "k", 1);`);
    writeFileSync(join(folder, "a.toml"), `name = "a"\nentry = "${entry}"\nmax_failures = 1`);
    feed.extend([1]);
    await host.load(join(folder, "a.toml"));
    await host.caughtUp();
    expect(await dump(datadir, "a")).toEqual({ k: "1" });
  });
});

describe("maintenance", () => {
  it("backs up and compacts a running module, in step with its cursor", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, load } = startHost();
    const source =
      "export const onEvent = ({ block }, store) => lib.setJson(store, block.root, 1);";
    await load("a", source);
    let slot = 0;
    const grow = () => feed.extend([++slot, ++slot]);
    const growth = setInterval(grow, 2);
    const copies = [scratchFolder(), scratchFolder()] as const;
    try {
      await expect.poll(() => host.list()[0]!.usedBytes, PATIENTLY).toBeGreaterThan(0);
      await host.backup("a", join(copies[0], "modules/a.mdb"));
      await host.compact("a");
      expect(await copyModuleStores(datadir, copies[1])).toEqual(["a"]);
      await host.compact("a");
    } finally {
      clearInterval(growth);
    }
    await host.caughtUp();
    expect(Object.keys(await dump(datadir, "a"))).toHaveLength(slot);
    for (const copy of copies) {
      const [stored] = await new DatadirStores(copy).listStores();
      expect(Object.keys(await dump(copy, "a"))).toHaveLength(stored!.cursor!.slot);
    }
  });

  it("keeps the file on removal and deletes it only on purge", async () => {
    const { host, datadir, load } = startHost();
    const exists = () => existsSync(join(datadir, "modules/a.mdb"));
    await load("a", recorder());
    await expect(host.purge("a")).rejects.toThrow("remove it first");
    await host.remove("a");
    expect([host.list(), exists()]).toEqual([[], true]);
    await host.purge("a");
    expect(exists()).toBe(false);
    await expect(host.purge("a")).rejects.toMatchObject({ code: "NOT_FOUND" });
  });
});
