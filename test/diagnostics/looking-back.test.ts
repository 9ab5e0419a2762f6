import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Database, Incident } from "../../src/index.js";
import { SignedBlock } from "../../src/ssz.js";
import { routesOf } from "../http/support.js";
import { checkpointOf, clockAt, smallChain } from "../support/chains.js";
import { cli, cliJson } from "../support/cli.js";
import { importAll, open, responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  child,
  g,
  genesis,
  justify,
  ref,
  single,
  startNode,
  vote,
} from "../support/test-node.js";
import { codesOf, scriptedNetwork, statusesOf } from "./scripted-network.js";

const incidentsOf = async (db: Database, kind: Incident["kind"]) =>
  (await db.getIncidents()).incidents.filter((incident) => incident.kind === kind);

/** The stalls by the state after every slot. */
async function stallsByStates(db: Database) {
  const stalls: { fromSlot: number; toSlot: number }[] = [];
  for (let slot = 0, finalized = 0; slot <= db.status().head.slot; slot++) {
    finalized = (await db.getState(slot))?.finalized.slot ?? finalized;
    const last = stalls.at(-1);
    if (slot - finalized <= 8) continue;
    if (last && finalized < last.toSlot) last.toSlot = slot;
    else stalls.push({ fromSlot: finalized + 1, toSlot: slot });
  }
  return stalls.reverse();
}

describe("incidents", () => {
  test("a stall that ended a thousand slots ago is found by the command and the route, with who was absent", async () => {
    const datadir = scratchFolder();
    const chain = smallChain({ slots: 1200, validators: 6, stalls: [{ from: 100, to: 160 }] });
    const db = await chain.engine({ datadir });
    const file = join(scratchFolder(), "validators.yaml");
    writeFileSync(file, "alpha: [0, 1, 2]\nbeta: [3]\ngamma: [4, 5]\n");
    const { json } = await cliJson("incidents", "--datadir", datadir);
    const [stall] = await stallsByStates(db);
    expect(stall!.toSlot).toBeLessThan(200);
    expect(json).toMatchObject({
      incidents: [
        { kind: "stall", ...stall, validators: [3, 4, 5], ongoing: false, basis: "blocks" },
      ],
      omitted: 0,
    });
    const routes = await routesOf(db);
    expect(await routes.json("incidents")).toEqual(json);
    expect((await routes.json("incidents?from=300")).incidents).toEqual([]);
    expect((await routes.get("incidents?from=9&to=3")).status).toBe(400);

    const { stdout } = await cli("incidents", "--datadir", datadir, "--validators", file);
    expect(stdout).toContain("Absent: beta (validator 3), gamma (validators 4, 5).");
    const at = /validators --at (\d+)/.exec(stdout)![1]!;
    const then = await cli("validators", "--datadir", datadir, "--at", at);
    expect(then.stdout).toMatch(
      /^Finality has stalled as of slot .*Silent since slot 98: validators 3, 4, 5.*rests on blocks alone/s,
    );
    expect(await routes.json(`validators?at=${at}`)).toEqual(
      await db.getValidators({ at: Number(at) }),
    );
    expect((await routes.get("validators?at=1201")).status).toBe(404);
    expect((await routes.get("validators?at=-1")).status).toBe(400);
  });

  test.each([1, 2, 3, 4])(
    "the stalls are those that the states show, as the chain grows (seed %i)",
    async (seed) => {
      const stalls = [30, 120, 170, 330].map((from, at) => ({
        from,
        to: from + 5 + 9 * ((seed + at) % 4),
      }));
      const chain = smallChain({
        slots: 400,
        validators: 9,
        seed,
        missedSlotRate: 0.1,
        forkRate: 0.1,
        stalls,
      });
      const db = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 400) });
      for (let from = 1; from <= 400; from += 61) {
        await importAll(db, chain.response(from, from + 60));
        expect(await incidentsOf(db, "stall")).toMatchObject(await stallsByStates(db));
      }
      for (const { from } of stalls) {
        const { incidents } = await db.getIncidents({ fromSlot: from + 4, toSlot: from + 4 });
        expect(incidents.find(({ kind }) => kind === "stall")).toMatchObject({
          validators: [5, 6, 7, 8],
        });
      }
      const limited = await db.getIncidents({ limit: 1 });
      expect(limited.incidents.length + limited.omitted).toBe(
        (await db.getIncidents()).incidents.length,
      );
      expect(limited.omitted).toBeGreaterThan(2);
    },
  );

  test("stalls on both sides of a gap are found, and a slot in the gap has no report", async () => {
    const stalls = [20, 150].map((from) => ({ from, to: from + 20 }));
    const chain = smallChain({ slots: 220, validators: 6, stalls });
    const full = await chain.engine();
    const db = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 220) });
    await importAll(db, chain.response(1, 80));
    await db.moveToCheckpoint(await checkpointOf(full, 120));
    await importAll(db, chain.response(121));
    expect(await db.getIncidents()).toEqual(await full.getIncidents());
    expect(await db.getValidators({ at: 35 })).toEqual(await full.getValidators({ at: 35 }));
    await expect(db.getValidators({ at: 100 })).rejects.toThrow(
      "no report as of slot 100: it lies before the checkpoint",
    );
    await importAll(db, chain.response(81, 120));
    await db.computeStates();
    expect(await db.getIncidents()).toEqual(await full.getIncidents());
  });

  test("a reorg is kept across a restart, with the blocks that it left", async () => {
    const { db, add, reopen } = await startNode(9, { datadir: scratchFolder() });
    const old = child(child(a2, 4), 5, vote([0], child(a2, 4)));
    await add(a1, a2, child(a2, 4), old);
    const winner = child(a3, 6, vote([1, 2], a3));
    await add(a3, winner);
    await db.close();
    expect(await incidentsOf(await reopen({ readOnly: true }), "reorg")).toMatchObject([
      {
        fromSlot: 3,
        toSlot: 6,
        from: ref(old),
        to: ref(winner),
        commonAncestor: ref(a2),
        depth: 2,
        validators: [4, 5],
      },
    ]);
  });

  test.each([false, true])(
    "two blocks or votes for one slot are listed with their evidence (verifier: %s)",
    async (verified) => {
      const path = join(scratchFolder(), "verifier.mjs");
      writeFileSync(path, "export const verify = () => true;");
      const datadir = scratchFolder();
      const { db, add, reopen } = await startNode(4, {
        datadir,
        verifier: verified ? path : "none",
      });
      const twin = child(a1, 2);
      await add(a1, a2, twin);
      await db.submitAggregate(aggregate(vote([3, 4, 5], a2, { slot: 3 })));
      await db.submitAttestation(single(vote([4], a2, { slot: 3 })));
      await db.submitAttestation(single(vote([0], twin, { slot: 3 })));
      expect(await incidentsOf(db, "equivocation")).toHaveLength(1);
      // One second vote comes by gossip, and the other in a block.
      await db.submitAttestation(single(vote([4], twin, { slot: 3 })));
      await add(child(twin, 4, vote([5], twin, { slot: 3 })));
      await db.close();

      const found = await incidentsOf(
        await reopen({ readOnly: true, verifier: "none" }),
        "equivocation",
      );
      expect(found).toMatchObject([
        {
          fromSlot: 3,
          toSlot: 3,
          validators: [4, 5],
          votes: [{ head: ref(a2) }, { head: ref(twin) }],
          verified,
        },
        {
          fromSlot: 2,
          toSlot: 2,
          validators: [2],
          blocks: expect.arrayContaining([ref(a2), ref(twin)]),
          verified,
        },
      ]);
      for (const { summary } of found) expect(summary.includes("unverified")).toBe(!verified);
    },
  );

  test("two blocks for one slot are found in a datadir that recorded nothing", async () => {
    const { db, reopen } = await startNode(500, { datadir: scratchFolder(), diagnostics: false });
    await importAll(db, [responseOf([a1, a2, child(g, 2), a3])]);
    await db.close();
    expect(await incidentsOf(await reopen({ readOnly: true }), "equivocation")).toMatchObject([
      { fromSlot: 2, validators: [2], verified: false },
    ]);
  });
});

describe("a report as of a past slot", () => {
  test("is the one that the node gave then, with the votes that no block holds", async () => {
    const net = await scriptedNetwork({ datadir: scratchFolder() });
    const live = [
      ...(await net.runTo(10)),
      ...(await net.runTo(20, { includes: false })),
      ...(await net.runTo(110, { groups: [{ voters: [0, 1, 2] }] })),
      ...(await net.runTo(170)),
    ];
    await net.stop();
    const reader = await net.reopen({ readOnly: true });
    for (const then of live.slice(4)) {
      const past = await reader.getValidators({ at: then.currentSlot });
      expect(past).toEqual({
        ...then,
        finality: expect.any(String),
        diagnosis: expect.any(String),
      });
    }
    expect(live[99]!.validators[5]).toMatchObject({ status: "silent", lastVoteSlot: 20 });
  });

  test("rests on blocks where the node had a problem, and says why", async () => {
    const net = await scriptedNetwork({ datadir: scratchFolder() });
    await net.runTo(10);
    const problem = { code: "NO_PEERS", message: "no peer reachable" } as const;
    await net.runTo(40, {
      groups: [{ voters: [0, 1, 2] }],
      network: { syncStatus: "idle", problem },
    });
    await net.stop();
    await net.start();
    const report = await net.db.getValidators({ at: 30 });
    expect([report.basis, ...codesOf(report)]).toEqual([
      "blocks",
      "TOO_FEW_VOTES",
      "SILENT",
      "BLOCKS_ALONE",
    ]);
    expect(report.diagnosis).toContain("(no peer reachable)");
    expect(statusesOf(report).slice(2, 4)).toEqual(["voting", "silent"]);
  });

  test.each([1, 2])(
    "has each validator's latest vote in the blocks up to then (seed %i)",
    async (seed) => {
      const stalls = [
        { from: 40, to: 200 },
        { from: 260, to: 300 },
      ];
      const chain = smallChain({
        slots: 300,
        validators: 12,
        seed,
        missedSlotRate: 0.1,
        forkRate: 0.1,
        stalls,
      });
      const db = await chain.engine();
      for (const at of [0, 1, 39, 60, 199, 230, 290, 300]) {
        const latest: (number | null)[] = Array(12).fill(null);
        for (const { ssz } of chain.between(0, at))
          for (const { aggregationBits, data } of SignedBlock.deserialize(ssz).block.body
            .attestations)
            for (const index of aggregationBits.getTrueBitIndexes())
              latest[index] = Number(data.slot);
        expect((await db.getValidators({ at })).validators.map((it) => it.lastVoteSlot)).toEqual(
          latest,
        );
      }
    },
  );
});

test("a tree's outline has the checkpoints and each branch with votes, however old, and counts the rest", async () => {
  const { db } = await startNode(200, {});
  const trunk = [a1, a2, a3, child(a3, 4, justify(a2, a3))];
  for (let slot = 20; slot <= 200; slot++) trunk.push(child(trunk.at(-1)!, slot));
  const stem = child(trunk[3]!, 5);
  const [left, right, unvoted] = [child(stem, 6), child(stem, 7), child(stem, 8)];
  const leftTip = child(child(left, 9), 10);
  await importAll(db, [
    responseOf([...trunk, stem, left, right, unvoted, child(left, 9), leftTip]),
  ]);
  for (const it of [vote([0, 1, 2, 3], trunk.at(-1)!), vote([4], leftTip), vote([5], right)])
    await db.submitAggregate(aggregate(it));
  await db.proposalHead(200);

  const { blocks, omittedSideBlocks, fromSlot } = await db.getTreeOutline();
  const older = blocks.filter(({ slot }) => slot <= fromSlot);
  expect(older.map((it) => [it.slot, it.ancestor?.slot, it.omittedAncestors, it.weight])).toEqual([
    [169, 4, 149, 4],
    [10, 5, 2, 1],
    [7, 5, 0, 1],
    [5, 4, 0, 2],
    [4, 3, 0, 6],
    [3, 2, 0, 6],
    [2, undefined, 0, 0],
  ]);
  expect(omittedSideBlocks).toBe(3);
  expect((await db.getTreeOutline({ at: 8 })).blocks.map(({ slot }) => slot)).toEqual([
    8, 7, 6, 5, 4, 3, 2, 1, 0,
  ]);
});

test("slots without a block are a stall to a node that came later", async () => {
  const net = await scriptedNetwork();
  await net.runTo(10);
  await net.runTo(40, { groups: [], proposes: false });
  await net.runTo(60);
  const late = await open({ genesis, clock: clockAt(genesis, 60) });
  for (const { ssz } of net.blocks) await late.importBlock(ssz);
  const report = await late.getValidators({ at: 30 });
  expect([report.verdict, ...codesOf(report)]).toEqual(["stalled", "NO_BLOCKS", "BLOCKS_ALONE"]);
});

test("a stall that runs into a gap, or began before the checkpoint, is told as far as it is known", async () => {
  const chain = smallChain({ slots: 220, validators: 6, stalls: [{ from: 50, to: 150 }] });
  const full = await chain.engine();
  const options = { genesis: chain.genesis, clock: clockAt(chain.genesis, 220) };

  const moved = await open(options);
  await importAll(moved, chain.response(1, 80));
  await moved.moveToCheckpoint(await checkpointOf(full, 180));
  expect((await moved.getIncidents()).incidents[0]!.summary).toMatch(
    /^Finality stalled for at least 33 slots\. This node lacks the slots that follow/,
  );

  const late = await open({ ...options, checkpoint: await checkpointOf(full, 100) });
  await importAll(late, chain.response(101));
  expect((await late.getIncidents()).incidents).toMatchObject([{ validators: [3, 4, 5] }]);
  expect(await late.getValidators({ at: 107 })).toMatchObject({
    verdict: "stalled",
    finalized: (await full.getValidators({ at: 107 })).finalized,
  });
});
