import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { Database } from "../../src/index.js";
import { checkpointOf, smallChain } from "../support/chains.js";
import { importAll, open } from "../support/engine.js";
import { projectRoot, scratchFolder } from "../support/files.js";
import { dump, writeModule } from "../support/modules.js";
import { sampled } from "../support/sampled.js";
import { eventsOf, PATIENTLY, recorder, startHost } from "./support.js";

const chain = smallChain({ slots: 20 });
const { genesis } = chain;
const blocksOnly = recorder().replace("{\n", '{ if (event.type === "finalized") return;\n');
const applied = (from: number, to: number) =>
  chain
    .between(from, to)
    .map(({ slot }) => `+${slot}`)
    .join("");

const load = (db: Database, source: string, settings = "") =>
  db.modules.load(writeModule(scratchFolder(), "a", source, settings));

/** A datadir that starts from slot 12, and has the rest of the chain. */
async function fromCheckpoint(hasBlock = true) {
  const datadir = scratchFolder();
  const { state, block } = await checkpointOf(await chain.engine(), 12);
  const db = await open({
    datadir,
    genesis,
    checkpoint: { state, block: hasBlock ? block : undefined },
  });
  await importAll(db, chain.response(13));
  return { db, datadir };
}

/** Gives `datadir` the store of a module that followed `response` elsewhere. */
async function moveStore(datadir: string, response: Buffer[], settings = "") {
  const old = scratchFolder();
  const db = await open({ datadir: old, genesis });
  await importAll(db, response);
  await load(db, blocksOnly, settings);
  await db.modules.caughtUp();
  await db.close();
  cpSync(join(old, "modules/a.mdb"), join(datadir, "modules/a.mdb"));
}

describe("the chain as of a block", () => {
  it("is that block's post-state, and is absent above a gap", async () => {
    const { db, datadir } = await fromCheckpoint();
    await importAll(db, chain.response(2, 11));
    const source = `export function onEvent({ block }, store, chain) {
      if (!block) return;
      const { slot, justified, finalized } = block;
      const [stateSlot, validators] = [chain.state()?.slot.toString(), chain.validators().length];
      lib.setJson(store, String(slot), { justified, finalized, stateSlot, validators, time: chain.genesisTime });
    }`;
    await load(db, source, "start = 10");
    await db.modules.caughtUp();
    const seen = await dump(datadir, "a");
    expect(Object.keys(seen)).toHaveLength(11);
    for (const [slot, json] of Object.entries(seen)) {
      const state = await db.getState(Number(slot));
      expect(state === undefined).toBe(Number(slot) < 12);
      const ofState = state && {
        justified: state.justified,
        finalized: state.finalized,
        stateSlot: slot,
      };
      expect(JSON.parse(json)).toEqual({ ...ofState, validators: 4, time: genesis.genesisTime });
    }
  });

  it("lets the example monitor report a stall and its end", { tags: "long" }, async () => {
    const datadir = scratchFolder();
    const db = await smallChain({ slots: 90, stalls: [{ from: 10, to: 40 }] }).engine({ datadir });
    await db.modules.load(join(projectRoot, "examples/finality-monitor/module.toml"));
    await db.modules.caughtUp();
    const view = await db.modules.openView("finality-monitor");
    const distances = (await view.listEntries("distance/")).entries.map(({ value }) => value[0]!);
    for (const slot of [1, 30, 90]) {
      expect(distances[slot - 1]).toBe(slot - (await db.getState(slot))!.finalized.slot);
    }
    const [stall] = (await view.listEntries("stalls/")).entries;
    const began = distances.findIndex((distance) => distance > 16) + 1;
    const ended = distances.findIndex((distance, at) => at >= began && distance <= 16) + 1;
    expect(Number(stall!.key.slice("stalls/".length))).toBe(began);
    expect(JSON.parse(String(Buffer.from(stall!.value)))).toMatchObject({
      endedAtSlot: ended,
      worstDistance: Math.max(...distances.slice(0, ended)),
    });
  });
});

describe("a module's start", () => {
  sampled([
    ["", 13],
    ['start = "oldest"', 8],
    ["start = 9", 9],
    ["start = 17", 17],
    ['start = 5\ngaps = "skip"', 8],
  ])("with %j is slot %i", async (settings, first) => {
    const { db, datadir } = await fromCheckpoint();
    await importAll(db, [...chain.response(8, 11), ...chain.response(2, 4)]);
    await load(db, blocksOnly, settings);
    await db.modules.caughtUp();
    expect(await eventsOf(datadir)).toBe(applied(first, 20));
  });

  it.each([
    ["manual", "+5+6-6-5+7f7"],
    ["automatic", "+7f7"],
  ])(
    "holds above the head and through a reorg below it, with %s reverts",
    { tags: "long" },
    async (reverts, events) => {
      const { host, feed, datadir, load } = startHost();
      const [one] = feed.extend([1, 2]);
      feed.set({ finalized: one });
      await load("a", recorder(), `start = 5\nreverts = "${reverts}"`);
      await host.caughtUp();
      feed.extend([4, 5, 6]);
      await host.caughtUp();
      feed.set({ finalized: feed.extend([3, 7], one)[1] });
      await host.caughtUp();
      expect(await eventsOf(datadir)).toBe(events);
    },
  );
});

describe("a store in a new datadir", () => {
  it("takes no reorg from a cursor that is imported and not yet durable", {
    tags: "long",
  }, async () => {
    const datadir = scratchFolder();
    const db = await open({ datadir, genesis });
    await moveStore(datadir, chain.response(1, 2));
    for (const { ssz } of chain.between(1, 2)) await db.importBlock(ssz);
    await load(db, blocksOnly);
    await expect.poll(() => db.modules.list(), PATIENTLY).toMatchObject([{ state: "running" }]);
    await db.modules.caughtUp();
    expect(await eventsOf(datadir)).toBe(applied(1, 2));
  });

  it("is not undone to nothing by another chain", { tags: "long" }, async () => {
    const datadir = scratchFolder();
    const genesisTime = genesis.genesisTime + 1;
    const db = await smallChain({ slots: 6, genesisTime }).engine({ datadir });
    await moveStore(datadir, chain.response(1, 3), 'reverts = "automatic"');
    await load(db, blocksOnly, 'reverts = "automatic"');
    await expect(db.modules.caughtUp()).rejects.toThrow("does not know its cursor");
    expect(await eventsOf(datadir)).toBe(applied(1, 3));
  });
});

describe("a store in a new datadir after a checkpoint sync", () => {
  it("waits until backfill reaches its cursor, and then goes on by itself", {
    tags: "long",
  }, async () => {
    const { db, datadir } = await fromCheckpoint(false);
    await moveStore(datadir, chain.response(1, 5));
    await load(db, blocksOnly);
    await expect(db.modules.caughtUp()).rejects.toThrow("waits for the blocks of slots 6 to 12");
    await importAll(db, chain.response(7, 12));
    await expect(db.modules.caughtUp()).rejects.toThrow("slots 6 to 6");
    await importAll(db, chain.response(6, 6));
    await expect
      .poll(() => db.modules.list(), PATIENTLY)
      .toMatchObject([{ cursor: chain.tip, state: "running" }]);
    expect(await eventsOf(datadir)).toBe(applied(1, 20));
  });

  it("goes across the gap if its manifest says so, and remembers that", {
    tags: "long",
  }, async () => {
    const { db, datadir } = await fromCheckpoint();
    await moveStore(datadir, chain.response(1, 5));
    await load(db, blocksOnly, 'gaps = "skip"');
    await db.modules.caughtUp();
    expect(await eventsOf(datadir)).toBe(applied(1, 5) + applied(12, 20));
    expect(await db.modules.listStores()).toMatchObject([{ skipped: { fromSlot: 6, toSlot: 11 } }]);
  });

  it("leaves a branch that lost by its undo records, and without them is parked", {
    tags: "long",
  }, async () => {
    const forked = smallChain({ slots: 20, forkRate: 0.4 });
    const whole = await forked.engine();
    const canonical = await whole.getCanonicalBlocks(1, 20);
    const lost = forked.blocks.find(
      ({ root, slot }) => slot > 1 && !canonical.some((block) => block.root === root),
    )!;
    const anchor = canonical.at(-1)!;
    for (const reverts of ["automatic", "manual"]) {
      const datadir = scratchFolder();
      const settings = `reverts = "${reverts}"\ngaps = "skip"`;
      const db = await open({
        datadir,
        genesis,
        checkpoint: await checkpointOf(whole, anchor.slot),
      });
      await moveStore(datadir, forked.response(1, lost.slot), settings);
      expect((await load(db, blocksOnly, settings)).cursor.root).toBe(lost.root);
      if (reverts === "manual") {
        await expect(db.modules.caughtUp()).rejects.toThrow("does not know its cursor");
        continue;
      }
      await db.modules.caughtUp();
      expect(await eventsOf(datadir)).toBe(`${applied(1, lost.slot - 1)}+${anchor.slot}`);
    }
  });
});
