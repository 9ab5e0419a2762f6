import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { DatadirStores } from "../../src/main/modules/module-stores.js";
import { scratchFolder } from "../support/files.js";
import { dump } from "../support/modules.js";
import { sampled } from "../support/sampled.js";
import { eventsOf, MANUAL, PATIENTLY, recorder, slotsUpTo, startHost } from "./support.js";

const long = { tags: "long" };
const AUTOMATIC = 'reverts = "automatic"\n';

describe("a store that is used after its call", () => {
  const later = (work: string) =>
    `new Promise((resolve) => setTimeout(resolve, 150)).then(() => ${work})`;
  sampled([
    ["after a timer", later('lib.setJson(store, "late", 1)')],
    ["with its error swallowed", `${later('store.delete("events")')}.catch(() => {})`],
    ["to read before it writes", `${later('store.get("events")')}.catch(() => {})`],
    [
      "through a method that was kept",
      `const { set } = store; ${later('set("late", new Uint8Array(1))')}`,
    ],
    [
      "in an async forEach",
      '[1].forEach(async () => { for (let hop = 0; hop < 50; hop++) await 0; lib.setJson(store, "late", 1); })',
    ],
    [
      "after a timer that keeps no process alive",
      'setTimeout(() => store.delete("events"), 300).unref()',
    ],
    [
      "after many immediates",
      '(async () => { for (const end = Date.now() + 300; Date.now() < end; ) await new Promise(setImmediate); store.delete("events"); })()',
    ],
    [
      "after deriving a key",
      'import("node:crypto").then((it) => it.pbkdf2("a", "b", 1e6, 32, "sha256", () => store.delete("events")))',
    ],
    [
      "after compressing",
      'import("node:zlib").then((it) => it.gzip(Buffer.alloc(3e7), () => store.delete("events")))',
    ],
    [
      "after reading a file",
      'import("node:fs/promises").then((fs) => fs.readFile(process.execPath)).then(() => lib.setJson(store, "late", 1))',
    ],
  ])("%s parks the module before that block is committed", async (_, work) => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1, 2, 3, 4]);
    await load("a", recorder(`if (slot === 3) { ${work}; }`), "max_failures = 2");
    await expect(host.caughtUp()).rejects.toThrow(
      /block-applied at slot 3 failed: store\.\w+\("\w+"\) came after the handler had returned\. Await/,
    );
    expect(await eventsOf(datadir)).toBe("+1+2");
  });

  it("by a far timer that keeps no process alive is not committed", long, async () => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1]);
    const work = 'setTimeout(() => store.delete("events"), 60_000).unref()';
    await load(
      "a",
      recorder(`if (slot === 1) ${work};`),
      "max_failures = 1\ncall_timeout_ms = 500",
    );
    await expect(host.caughtUp()).rejects.toThrow("had timers or I/O under way (Timeout)");
    expect(await eventsOf(datadir)).toBe("");
  });

  it("parks the module at once if the block was committed, and names the slot", long, async () => {
    const { host, feed, datadir, load } = startHost();
    const source = `let first;
      export function onEvent({ block }, store) {
        first ??= store;
        try { lib.setJson(first, "slot", block.slot); } catch {}
      }`;
    feed.extend([1]);
    await load("a", source);
    await host.caughtUp();
    feed.extend([2]);
    await expect(host.caughtUp()).rejects.toThrow(
      "came after block-applied at slot 1 was committed, so its writes are lost",
    );
    expect(await new DatadirStores(datadir).listStores()).toMatchObject([
      { cursor: { slot: 1 }, error: expect.stringContaining("rewind") },
    ]);
  });

  it("names the call whose helper was not awaited and threw", long, async () => {
    const { host, feed, load } = startHost();
    feed.extend(slotsUpTo(20));
    await load(
      "a",
      recorder('(async () => { if (slot === 3) throw new Error("oops"); })();'),
      "max_failures = 1",
    );
    await expect(host.caughtUp()).rejects.toThrow(
      /at slot 3 failed: a promise .* did not await .*oops/,
    );
  });

  it("fails a handler that is a generator", long, async () => {
    const { host, feed, load } = startHost();
    feed.extend([1]);
    await load("a", "export async function* onEvent() {}", "max_failures = 1");
    await expect(host.caughtUp()).rejects.toThrow("the handler is a generator");
  });

  it.each([
    ["init", "export const init = (_, store) => void setInterval(() => store, 1000);", ""],
    ["block-applied at slot 2", "", 'if (slot === 2) setTimeout(() => store.delete("a"), 1e6)'],
    [
      "block-applied at slot 2",
      "const queue = []; setInterval(() => queue, 1000);",
      "if (slot === 2) queue.push(store)",
    ],
  ])(
    "fails %s, without a commit, if the wait for its work runs out",
    long,
    async (call, top, work) => {
      const { host, feed, datadir, load } = startHost();
      feed.extend([1, 2, 3]);
      await load("a", `${top} ${recorder(work)}`, "max_failures = 2\ncall_timeout_ms = 1500");
      await expect(host.caughtUp()).rejects.toThrow(
        `${call} failed: 1500 ms after the handler had`,
      );
      expect(await eventsOf(datadir)).toBe(call === "init" ? "" : "+1");
    },
  );

  it("through a shared variable fails the call that started the work", async () => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1, 2, 3, 4]);
    const work = `shared = store;
      await new Promise((resolve) => setTimeout(resolve, 15));
      if (slot === 2) setTimeout(() => lib.setJson(shared, "late", 1), 5);`;
    await load("a", `let shared; ${recorder(work)}`, "max_failures = 2");
    await expect(host.caughtUp()).rejects.toThrow('at slot 2 failed: store.set("late") came after');
    expect(await eventsOf(datadir)).toBe("+1");
  });

  it.each(["a rewind", "a reorg"])(
    "after its commit parks the module until %s",
    long,
    async (remedy) => {
      const first = startHost();
      const { feed, datadir } = first;
      const [fork] = feed.extend([1, 2]);
      await first.load(
        "a",
        `let kept; ${recorder('if (slot === 2) kept = store; else kept?.delete("a");')}`,
      );
      await first.host.caughtUp();
      feed.extend([3]);
      await expect(first.host.caughtUp()).rejects.toThrow("its writes are lost");
      await first.host.close();

      const { host, load } = startHost(feed, datadir);
      await load("a", recorder());
      await expect(host.caughtUp()).rejects.toThrow(
        "at slot 2 was committed, so its writes are lost",
      );
      await host.reload("a");
      await expect(host.caughtUp()).rejects.toThrow("its writes are lost");
      if (remedy === "a reorg") feed.extend([2, 3], fork);
      else {
        await host.remove("a");
        await host.rewind("a", 1);
        await load("a", recorder());
      }
      await host.caughtUp();
      expect(await eventsOf(datadir)).toBe("+1+2+3");
    },
  );

  it("is not suspected of background work that does not hold it", long, async () => {
    const { host, feed, log, load } = startHost();
    const source = `const beat = () => setInterval(() => {}, 1000);
      export const init = () => void beat();
      ${recorder("beat();")}`;
    feed.extend([1, 2]);
    await load("a", source, "call_timeout_ms = 3_600_000");
    await host.caughtUp();
    await host.close();
    expect(log).toEqual([]);
  });

  it("is not suspected in a shared variable, beside awaited requests", long, async () => {
    const server = createServer((_, response) => response.end("a name")).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close().closeAllConnections());
    await once(server, "listening");
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const work = `held = store;
      await (await fetch("${url}", { signal: AbortSignal.timeout(60_000) })).text();
      lib.setJson(held, "slot", slot);`;
    const { host, feed, datadir, log, load } = startHost();
    const source = `let held; ${recorder(work)}`;
    await load("a", source, "max_failures = 1");
    for (const slot of [1, 2, 3]) {
      feed.extend([slot]);
      await host.caughtUp();
    }
    expect([await eventsOf(datadir), log]).toEqual(["+1+2+3", []]);
  });
});

describe("a parked module", () => {
  const failing = (condition: string) =>
    recorder(`if (${condition}) throw new Error("unexpected");`);

  sampled([
    ["with automatic undo", AUTOMATIC, 'sign === "+" && slot === 3', "+1+4"],
    ["that reverts by itself", MANUAL, 'sign === "+" && slot === 3', "+1+2-2+4"],
    [
      "that failed on finality",
      AUTOMATIC,
      'sign === "f" && store.get("events").includes(0x33)',
      "+1+4f1",
    ],
  ])(
    "%s goes on by itself once a reorg removes the block",
    async (_, settings, condition, events) => {
      const { host, feed, datadir, load } = startHost();
      const [one] = feed.extend([1, 2, 3]);
      if (events.includes("f")) feed.set({ finalized: one });
      await load("a", failing(condition), `${settings}max_failures = 1`);
      await expect(host.caughtUp()).rejects.toThrow("unexpected");
      feed.extend([9]);
      await expect(host.caughtUp()).rejects.toThrow("unexpected");
      const [four] = feed.extend([4], one);
      await expect
        .poll(() => host.list(), PATIENTLY)
        .toMatchObject([{ state: "running", cursor: four, error: undefined }]);
      await host.caughtUp();
      expect(await eventsOf(datadir)).toBe(events);
      expect(await new DatadirStores(datadir).listStores()).toMatchObject([{ error: undefined }]);
    },
  );

  it(
    "that could not revert a block goes on once the head is back on its branch",
    long,
    async () => {
      const { host, feed, datadir, load } = startHost();
      const [one, two] = feed.extend([1, 2]);
      await load("a", failing('sign === "-"'), `${MANUAL}max_failures = 1`);
      await host.caughtUp();
      feed.extend([3], one);
      await expect(host.caughtUp()).rejects.toThrow("block-reverted at slot 2");
      feed.extend([4], two);
      await host.caughtUp();
      expect(await eventsOf(datadir)).toBe("+1+2+4");
    },
  );

  it(
    "whose init failed on a block's writes goes on once a reorg removes that block",
    long,
    async () => {
      const { host, feed, datadir, load } = startHost();
      const [one] = feed.extend([1, 2]);
      const init =
        'export function init(_, store) { if (store.get("events")?.includes(0x32)) throw new Error("unexpected"); }';
      const start = () => load("a", init + recorder(), `${AUTOMATIC}max_failures = 1`);
      await start();
      await host.caughtUp();
      await host.remove("a");
      await start();
      await expect(host.caughtUp()).rejects.toThrow("init failed");
      feed.extend([3], one);
      await host.caughtUp();
      expect(await eventsOf(datadir)).toBe("+1+3");
    },
  );

  it("shows no error once it has recovered, even if no event came", long, async () => {
    const { host, load } = startHost();
    const outage = join(scratchFolder(), "outage");
    writeFileSync(outage, "");
    const init = `import { existsSync, rmSync } from "node:fs";
      export function init() { if (existsSync(${JSON.stringify(outage)})) { rmSync(${JSON.stringify(outage)}); throw new Error("down"); } }`;
    await load("a", init + recorder());
    await host.caughtUp();
    expect([existsSync(outage), host.list()[0]]).toMatchObject([
      false,
      { state: "running", error: undefined },
    ]);
  });
});

describe("a rewind", () => {
  async function stoppedAt(slots: number[], settings = AUTOMATIC) {
    const node = startHost();
    const blocks = node.feed.extend(slots);
    await node.load("a", recorder('lib.setJson(store, "slot/" + slot, 1);'), settings);
    await node.host.caughtUp();
    await expect(node.host.rewind("a", 0)).rejects.toMatchObject({ code: "DATABASE_LOCKED" });
    await node.host.remove("a");
    return { ...node, blocks };
  }

  it("discards what it says, and a new version goes on from there", async () => {
    const { host, datadir, load, blocks } = await stoppedAt([1, 2, 4, 5]);
    const plan = { from: blocks[3], to: blocks[1], blocks: 2, keys: 3 };
    const refuse = (asked: object) => Promise.reject(Object.assign(new Error("no"), asked));
    await expect(host.rewind("a", 3, { confirm: refuse })).rejects.toMatchObject(plan);
    expect(await eventsOf(datadir)).toBe("+1+2+4+5");
    expect(await host.rewind("a", blocks[1]!)).toEqual(plan);
    expect(await dump(datadir, "a")).toEqual({ events: '"+1+2"', "slot/1": "1", "slot/2": "1" });
    expect(await host.rewind("a", 9)).toMatchObject({ blocks: 0, to: blocks[1] });
    await load("a", recorder().replace('"+"', '"*"'), AUTOMATIC);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2*4*5");
  });

  it(
    "changes nothing if the records do not reach, or the block is of another branch",
    long,
    async () => {
      const { host, feed, datadir, blocks } = await stoppedAt(
        slotsUpTo(20),
        `${AUTOMATIC}max_undo_bytes = 2000`,
      );
      const before = await dump(datadir, "a");
      await expect(host.rewind("a", 2)).rejects.toThrow(/its undo records reach back to slot 1\d/);
      await expect(host.rewind("a", feed.extend([19], blocks[17])[0]!)).rejects.toThrow(
        "another branch",
      );
      expect(await dump(datadir, "a")).toEqual(before);
      const manual = await stoppedAt([1], MANUAL);
      await expect(manual.host.rewind("a", 0)).rejects.toThrow('need reverts = "automatic"');
    },
  );
});
