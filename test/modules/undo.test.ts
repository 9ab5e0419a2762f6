import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { verifyModuleStores } from "../../src/main/modules/module-stores.js";
import { readStore } from "../../src/shared/modules/store/maintenance.js";
import { scratchFolder } from "../support/files.js";
import { dump, writeModule } from "../support/modules.js";
import { eventsOf, MANUAL, recorder, slotsUpTo, startHost } from "./support.js";

const AUTOMATIC = 'reverts = "automatic"\n';

const undoOf = (datadir: string) =>
  readStore(join(datadir, "modules"), "a", (file) => file.summary().undo);

/** Writes and deletes by each block's root and by what it reads, and dies once if a file says so. */
const scrambler = (fuse: string) => `
  import { createHash } from "node:crypto";
  import { existsSync, rmSync } from "node:fs";
  export function onEvent({ type, block }, store) {
    if (type === "finalized") return;
    if (type !== "block-applied") throw new Error("an event that it did not ask for");
    const dice = createHash("sha256").update(block.root + store.listKeys()).digest();
    for (const die of dice.subarray(0, dice[31] % 8)) {
      const key = "é/" + (die % 12);
      const value = createHash("sha256").update(store.get(key) ?? "none").update(dice).digest();
      if (die > 180) store.delete(key);
      else store.set(key, value.subarray(0, die % 5));
    }
    if (dice[30] > 128 && existsSync(${JSON.stringify(fuse)})) {
      rmSync(${JSON.stringify(fuse)});
      process.kill(process.pid, "SIGKILL");
    }
  }`;

describe("automatic undo", () => {
  it("ends equal to a late replay through random writes, deletes, reorgs and kills", {
    tags: "long",
  }, async () => {
    const move = fc.record({
      depth: fc.nat(12),
      blocks: fc.nat(14),
      finalized: fc.nat(60),
      next: fc.constantFrom("wait", "wait", "wait", "wait", "hurry", "hurry", "kill", "restart"),
    });
    const property = fc.asyncProperty(
      fc.array(move, { minLength: 15, maxLength: 25 }),
      async (moves) => {
        const { host, feed, datadir, load } = startHost();
        const fuse = join(scratchFolder(), "fuse");
        await load("a", scrambler(fuse), AUTOMATIC);
        await host.caughtUp();
        for (const { depth, blocks, finalized, next } of moves) {
          if (next === "kill") writeFileSync(fuse, "");
          const { head } = feed.durable();
          const fork = feed.ancestorAt(head, head.slot - depth);
          feed.extend(
            slotsUpTo(blocks).map((step) => fork.slot + 2 * step),
            fork,
          );
          feed.set({ finalized: feed.ancestorAt(feed.durable().head, finalized) });
          if (next === "restart")
            await host.remove("a").then(() => load("a", scrambler(fuse), AUTOMATIC));
          if (next !== "hurry") await host.caughtUp();
        }
        await load("late", scrambler(fuse), AUTOMATIC);
        await host.caughtUp();
        const [lived, late] = host.list();
        expect(lived).toEqual({ ...late, name: "a" });
        expect(await dump(datadir, "a", "hex")).toEqual(await dump(datadir, "late", "hex"));
        await host.close();
      },
    );
    await fc.assert(property, { seed: 15, numRuns: 3, endOnFailure: true });
  });

  it("takes back what finalized wrote since the block, and delivers finality again", async () => {
    const { host, feed, datadir, load } = startHost();
    const [one, two] = feed.extend([1, 2, 3]);
    feed.set({ finalized: one });
    await load("a", recorder(), AUTOMATIC);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2+3f1");
    feed.extend([4], two);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2+4f1");
  });

  it("runs init again when it undoes a migration, and only then", { tags: "long" }, async () => {
    const { host, feed, datadir, log, load } = startHost();
    const [one] = feed.extend([1, 2]);
    await load("a", recorder(), AUTOMATIC);
    await host.caughtUp();
    const migrated = `${recorder().replaceAll('"events"', '"v2"')}
      export function init(_, store) {
        console.log("init");
        if (store.get("events")) store.set("v2", store.get("events"));
        store.delete("events");
      }`;
    writeModule(datadir, "a", migrated, AUTOMATIC);
    await host.reload("a");
    const [three] = feed.extend([3, 4], one);
    await host.caughtUp();
    expect(await dump(datadir, "a")).toEqual({ v2: '"+1+3+4"' });
    feed.extend([5], three);
    await host.caughtUp();
    expect(await dump(datadir, "a")).toEqual({ v2: '"+1+3+5"' });
    await host.close();
    expect(log.join().match(/init/g)).toHaveLength(2);
  });

  it("keeps bounded records outside the quota, and parks untouched when a reorg outruns them", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, load } = startHost();
    const counter =
      'export const onEvent = (e, s) => e.block && lib.setUint64(s, "n", (lib.getUint64(s, "n") ?? 0n) + 1n);';
    const count = async () =>
      Buffer.from((await dump(datadir, "a", "hex")).n!, "hex").readUInt32LE();
    const blocks = feed.extend(slotsUpTo(2100));
    feed.set({ finalized: blocks.at(-2) });
    await load("a", counter, `${AUTOMATIC}max_state_bytes = 9`);
    await host.caughtUp();
    expect(await undoOf(datadir)).toMatchObject({ count: 2048 });

    feed.set({ head: blocks[50], finalized: feed.anchor });
    await expect(host.caughtUp()).rejects.toThrow("deeper than its 2048 undo records");
    expect([host.list()[0]!.state, await count()]).toEqual(["parked", 2100]);
    feed.extend([3000], blocks[51]);
    await host.caughtUp();
    expect(await count()).toBe(53);
  });

  it.each([
    ["", 67],
    ["max_undo_bytes = 5_500_000", 5],
    ["max_undo_bytes = 0", 1],
  ])(
    "keeps records within their bytes (%s), and parks on a reorg past them",
    { tags: "long" },
    async (setting, count) => {
      const { host, feed, datadir, load } = startHost();
      const blocks = feed.extend(slotsUpTo(100));
      const source =
        'import { randomBytes } from "node:crypto"; export const onEvent = ({ block }, store) => store.set("k", randomBytes(1e6).fill(block.slot, 0, 1));';
      await load("a", source, AUTOMATIC + setting);
      await host.caughtUp();
      expect(await undoOf(datadir)).toMatchObject({ count });
      feed.set({ head: blocks[98 - count] });
      await expect(host.caughtUp()).rejects.toThrow(`deeper than its ${count} undo records`);
      feed.set({ head: blocks[99 - count] });
      await host.caughtUp();
      expect((await dump(datadir, "a", "latin1")).k!.charCodeAt(0)).toBe(100 - count);
    },
  );

  it("keeps nothing of keys that come and go within a call", { tags: "long" }, async () => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1]);
    const source = `export function onEvent(_, store) {
      for (let key = 0; key < 1000; key++) { store.set("k" + key, new Uint8Array(1)); store.delete("k" + key); }
    }`;
    await load("a", source, AUTOMATIC);
    await host.caughtUp();
    expect((await undoOf(datadir))!.bytes).toBeLessThan(1000);
  });

  it("by default, leaves it to the module to revert what it applied in manual mode", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, log, load } = startHost();
    const [one] = feed.extend([1, 2]);
    await load("a", recorder(), MANUAL);
    await host.caughtUp();
    await host.remove("a");
    feed.extend([3, 4]);
    await load("a", recorder(), "max_undo_bytes = 1000");
    await host.caughtUp();
    feed.extend([5], one);
    await host.caughtUp();
    expect(await eventsOf(datadir)).toBe("+1+2-2+5");
    expect(log).toEqual([expect.stringContaining("applied in manual mode")]);

    // Records that were dropped for their size are another matter.
    feed.extend([6, 7, 8, 9, 10]);
    await host.caughtUp();
    feed.extend([11], one);
    await expect(host.caughtUp()).rejects.toThrow("goes deeper than");
  });

  it("does not pretend to cover blocks that were applied without it", {
    tags: "long",
  }, async () => {
    const { host, feed, datadir, load } = startHost();
    const [one] = feed.extend([1, 2]);
    for (const settings of [AUTOMATIC, MANUAL, AUTOMATIC]) {
      if (host.list().length > 0) await host.remove("a");
      await load("a", recorder(), settings);
      await host.caughtUp();
    }
    feed.extend([3], one);
    await expect(host.caughtUp()).rejects.toThrow("deeper than its 0 undo records");
    expect(await eventsOf(datadir)).toBe("+1+2");
  });

  it("has its records checked with the store", async () => {
    const { host, feed, datadir, load } = startHost();
    feed.extend([1, 2]);
    await load(
      "a",
      'export const onEvent = ({ block }, store) => lib.setJson(store, "k", "value" + block.slot);',
      AUTOMATIC,
    );
    await host.caughtUp();
    await host.close();
    const path = join(datadir, "modules/a.mdb");
    writeFileSync(path, readFileSync(path, "latin1").replaceAll("value1", "valueX"), "latin1");
    await expect(verifyModuleStores(datadir)).rejects.toThrow("undo record 1 does not match");
  });
});
