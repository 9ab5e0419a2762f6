import { describe, expect, onTestFinished, test } from "vitest";
import type { ValidatorReport } from "../../src/index.js";
import { genesis as devnetGenesis, Network, NODES, Node } from "../node/duties/devnet.js";
import { checkpointOf, clockAt, smallChain, withWrongStateRoot } from "../support/chains.js";
import { importAll, open } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import {
  a1,
  a2,
  a3,
  aggregate,
  child,
  genesis,
  single,
  startNode,
  unknownBlock,
  vote,
} from "../support/test-node.js";
import { codesOf, EVERYONE, scriptedNetwork, statusesOf } from "./scripted-network.js";

const HALF = { groups: [{ voters: [0, 1, 2] }] };
const NOBODY = { groups: [], proposes: false };
const allCodesOf = (reports: ValidatorReport[]) => [...new Set(reports.flatMap(codesOf))].sort();

describe("this node", () => {
  test("leads the diagnosis while it has a problem, also for a reader, and blames nobody", async () => {
    const net = await scriptedNetwork({ datadir: scratchFolder() });
    await net.runTo(10);
    const problem = { code: "NO_PEERS", message: "no peer reachable: \x1b[2Jgone" } as const;
    await net.runTo(30, { network: { syncStatus: "idle", problem } });
    const report = await net.db.getValidators();
    expect(report).toMatchObject({
      verdict: "node-problem",
      finality: null,
      diagnosis: "This node has a problem: no peer reachable: \ufffd[2Jgone.",
      causes: [{ code: "NO_PEERS", advice: expect.stringContaining("bootnodes") }],
      notListened: [{ fromSlot: 11, toSlot: 29 }],
    });
    expect(statusesOf(report)).toEqual(Array(6).fill("unknown"));
    expect(report.validators.map(({ missed }) => missed)).toEqual(Array(6).fill(0));
    expect((await net.db.getIncidents()).incidents).toEqual([]);
    const readBeside = async () => (await net.reopen({ readOnly: true })).getValidators();
    await expect.poll(readBeside, { timeout: 60_000, interval: 300 }).toEqual(report);
    await net.stop();
    expect(codesOf(await readBeside())).toEqual(["NO_PEERS"]);
  });

  test("still knows its problem without diagnostics, but not who is silent by gossip", async () => {
    const net = await scriptedNetwork({ diagnostics: false });
    expect((await net.runTo(10)).at(-1)).toMatchObject({ verdict: "finalizing", basis: "blocks" });
    await net.runTo(11, {
      network: { syncStatus: "idle", problem: { code: "NO_PEERS", message: "none" } },
    });
    expect(codesOf(await net.db.getValidators())).toEqual(["NO_PEERS"]);
  });

  test("refuses a report that it could not show", async () => {
    const { db } = await startNode(1, {});
    expect(() => db.reportNetwork({ syncStatus: "fine" as never })).toThrow("syncStatus must be");
    const problem = { code: "ODD" as never, message: "odd" };
    expect(() => db.reportNetwork({ syncStatus: "idle", problem })).toThrow("one of the codes");
  });

  test("is named if it rejected the block that the others vote for, and not for a stranger's junk", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    const { ssz } = withWrongStateRoot(child(net.blocks.at(-1)!, 11));
    net.time.interval = 56;
    await net.db.receiveGossip("block", ssz);
    const [rejected] = await net.db.listRejectedBlocks();
    const block = { slot: 11, root: rejected!.root! };
    await net.db.receiveGossip("aggregate", aggregate(vote([5], block)));
    net.time.interval += 5;
    net.db.reportNetwork({ syncStatus: "synced" });
    expect(codesOf(await net.db.getValidators())).toEqual([]);

    await net.db.receiveGossip("aggregate", aggregate(vote([1, 2, 3, 4], block)));
    await net.db.receiveGossip("aggregate", aggregate(vote([1], { ...unknownBlock, slot: 12 })));
    const { verdict, causes, diagnosis } = await net.db.getValidators();
    expect(verdict).toBe("node-problem");
    expect(causes).toMatchObject([
      { code: "BLOCK_REJECTED", blocks: [block], validators: [1, 2, 3, 4, 5] },
    ]);
    expect(diagnosis).toMatch(
      /^This node rejected block 0x\w{8} at slot 11 \(STATE_ROOT_MISMATCH\)/,
    );
  });

  test("gives the time to genesis before it, and blames nobody", async () => {
    const db = await open({ genesis, clock: () => (genesis.genesisTime - 200) * 1000 });
    db.reportNetwork({ syncStatus: "synced" });
    const report = await db.getValidators();
    expect(report).toMatchObject({ verdict: "unknown", diagnosis: "Genesis in 3 min." });
    expect(statusesOf(report)).toEqual(Array(6).fill("unknown"));
  });

  test("gives no verdict on a new datadir or checkpoint", async () => {
    const chain = smallChain({ slots: 40 });
    const { state } = await checkpointOf(await chain.engine(), 40);
    for (const checkpoint of [undefined, { state }]) {
      const db = await open({
        genesis: chain.genesis,
        checkpoint,
        clock: clockAt(chain.genesis, 90),
      });
      for (const [syncStatus, code] of [
        [undefined, "NOT_LISTENING"],
        ["idle", "CONNECTING"],
        ["syncing", "SYNCING"],
        ["synced", "JUST_STARTED"],
      ] as const) {
        if (syncStatus) db.reportNetwork({ syncStatus });
        const report = await db.getValidators();
        expect([report.verdict, ...codesOf(report)]).toEqual(["unknown", code]);
        expect(report.diagnosis).not.toMatch(/stalled|silent/i);
        expect(statusesOf(report)).toEqual(Array(4).fill("unknown"));
      }
    }
  });

  test("gives none after a restart until it has listened, and marks its downtime", async () => {
    const net = await scriptedNetwork({ datadir: scratchFolder() });
    await net.runTo(10);
    await net.stop();
    await net.runTo(30, { ...HALF, includes: false });
    await net.start();
    const reports = await net.runTo(35, HALF);
    const last = reports.pop()!;
    expect(reports.map(codesOf)).toEqual(Array(4).fill(["JUST_STARTED"]));
    expect(reports.flatMap(statusesOf)).not.toContain("silent");
    expect(last).toMatchObject({
      verdict: "stalled",
      basis: "gossip",
      notListened: [{ fromSlot: 11, toSlot: 31 }],
    });
    expect(last.diagnosis).toContain(
      "Silent since slot 10: validators 3, 4, 5. This node did not listen in slots 11 to 31.",
    );
  });

  test("without a network that reports, one fresh vote after a restart makes nobody silent", async () => {
    const { db, add, time, reopen } = await startNode(4, { datadir: scratchFolder() });
    await add(a1, a2, a3);
    await db.close();
    time.interval = 5 * 50;
    const again = await reopen();
    await again.submitAttestation(single(vote([0], a3, { slot: 50, source: a2, target: a3 })));
    expect(statusesOf(await again.getValidators())).toEqual([
      "voting",
      ...Array(5).fill("unknown"),
    ]);
  });

  test("is not thrown off by a moment of syncing", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10, HALF);
    net.db.reportNetwork({ syncStatus: "syncing" });
    const reports = [await net.db.getValidators(), ...(await net.runTo(12, HALF))];
    expect(allCodesOf(reports)).toEqual(["SILENT", "TOO_FEW_VOTES"]);
  });
});

describe("the network", () => {
  test("a healthy one has no cause", async () => {
    const reports = (await (await scriptedNetwork()).runTo(20)).slice(4);
    expect(allCodesOf(reports)).toEqual([]);
    expect(reports.at(-1)!.diagnosis).toBe("Finality is current: finalized 18, 2 slots ago.");
  });

  test("with every validator off, all are silent up to the clock", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    const report = (await net.runTo(30, NOBODY)).at(-1)!;
    expect(report).toMatchObject({
      verdict: "stalled",
      toSlot: 29,
      causes: [
        {
          code: "ALL_SILENT",
          evidence: "All validators are silent since slot 10.",
          validators: EVERYONE,
        },
      ],
    });
    expect(report.validators[0]).toMatchObject({
      status: "silent",
      recentVotes: "+".repeat(10) + ".".repeat(19),
    });
    expect((await net.db.getIncidents()).incidents).toMatchObject([
      {
        kind: "stall",
        fromSlot: 9,
        toSlot: 30,
        ongoing: true,
        missedSlots: 20,
        validators: EVERYONE,
      },
    ]);
  });

  test.each([
    ["half", HALF, ["RECOVERING", "SILENT", "TOO_FEW_VOTES"]],
    ["all", NOBODY, ["ALL_SILENT", "RECOVERING"]],
  ])("a recovery after %s were off, twice, blames nothing else", async (_, outage, codes) => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    const reports = [
      ...(await net.runTo(50, outage)),
      ...(await net.runTo(52)),
      ...(await net.runTo(110, outage)),
      ...(await net.runTo(160)),
    ];
    expect(allCodesOf(reports)).toEqual(codes);
    expect(reports.at(-1)!.verdict).toBe("finalizing");
  });

  test("nor does one of nodes that build their own blocks", { tags: "long" }, async () => {
    const network = new Network(() => 0.5);
    for (let index = 0; index < NODES; index++)
      network.nodes.push(new Node(network, index, scratchFolder()));
    for (const node of network.nodes) await node.start();
    onTestFinished(async () => void (await Promise.all(network.nodes.map((node) => node.stop()))));
    const reports: ValidatorReport[] = [];
    const runTo = async (slot: number) => {
      while (network.interval < 5 * slot) {
        await network.step();
        if (network.interval > 30) reports.push(await network.nodes[0]!.db!.getValidators());
      }
    };
    await runTo(10);
    for (const index of [1, 2]) await network.nodes[index]!.stop();
    await runTo(60);
    for (const index of [1, 2]) await network.nodes[index]!.start();
    await runTo(110);
    expect(allCodesOf(reports)).toEqual(["RECOVERING", "SILENT", "TOO_FEW_VOTES"]);
    expect(reports.at(-1)!.verdict).toBe("finalizing");
    const db = network.nodes[0]!.db!;
    const stall = { kind: "stall", ongoing: false, validators: [1, 2, 5, 6] };
    expect((await db.getIncidents()).incidents).toMatchObject([{ ...stall, basis: "gossip" }]);

    // Such blocks hold a vote only while it adds something, and a node that came later has only those.
    const late = await open({ genesis: devnetGenesis, clock: clockAt(devnetGenesis, 110) });
    await db.exportBlocks(async (blocks) => void (await importAll(late, blocks)));
    const { incidents } = await late.getIncidents();
    expect(incidents).toMatchObject([{ ...stall, basis: "blocks" }]);
    expect(codesOf(await late.getValidators({ at: incidents[0]!.at }))).toContain("SILENT");
    for (let at = 12; at < 60; at++)
      expect(codesOf(await late.getValidators({ at })), `slot ${at}`).not.toContain("RECOVERING");
  });

  test("votes are said to be left out only once a block has passed them over", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    await net.runTo(50, HALF);
    const [before, after] = await net.runTo(52, { includes: false });
    expect([codesOf(before!), codesOf(after!)]).toEqual([["RECOVERING"], ["VOTES_NOT_INCLUDED"]]);
    expect(after!.causes[0]!.evidence).toMatch(
      /^Target 51 had the 4 votes needed before slot 52, .* only 0 /,
    );
  });

  test("the next justifiable slot may be the head's, whose votes are still to come", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    await net.runTo(50, HALF);
    await net.runTo(57);
    await net.runTo(58, { groups: [] });
    const { head, causes } = await net.db.getValidators();
    expect([head.slot, causes.map(({ evidence }) => evidence)]).toEqual([
      58,
      ["Enough validators vote, and the next justifiable slot is 58."],
    ]);
  });

  test.each([
    ["are silent", [0, 1, 2, 4]],
    ["only vote", EVERYONE],
  ])("proposers that %s, and get every other justifiable slot, are named", async (_, voters) => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    await net.runTo(40, HALF);
    const reports: ValidatorReport[] = [];
    for (let slot = 41; slot <= 200; slot++) {
      const proposes = ![3, 5].includes(slot % 6);
      reports.push(...(await net.runTo(slot, { groups: [{ voters }], proposes })));
    }
    for (const { causes, finalized } of reports.slice(14))
      expect([finalized.slot, causes[0]]).toMatchObject([
        9,
        { code: "PROPOSERS_MISSING", validators: [3, 5] },
      ]);
  });

  test("with diagnostics off, a node in sync still says that nothing comes", async () => {
    const net = await scriptedNetwork({ diagnostics: false });
    await net.runTo(10);
    const report = (await net.runTo(40, NOBODY)).at(-1)!;
    expect([report.verdict, ...codesOf(report)]).toEqual(["stalled", "NO_BLOCKS", "BLOCKS_ALONE"]);
    expect(statusesOf(report)).toEqual(Array(6).fill("unknown"));
  });

  test("an old invalid block is not blamed when the node lacks a new one", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    await net.runTo(14, HALF);
    net.time.interval = 76;
    await net.db.receiveGossip("block", withWrongStateRoot(child(net.blocks.at(-1)!, 15)).ssz);
    await net.runTo(60, HALF);
    const lacking = child(net.blocks.at(-1)!, 61);
    for (const block of [lacking, child(lacking, 62)]) {
      net.time.interval = block.slot * 5 + 1;
      net.db.reportNetwork({ syncStatus: "synced" });
      await net.db.receiveGossip("aggregate", aggregate(vote([0, 1, 2], block)));
    }
    expect(codesOf(await net.db.getValidators())).toEqual(["TOO_FEW_VOTES", "SILENT"]);
  });

  test("a dead peer is no stall, and is still named after the node has stopped", async () => {
    const net = await scriptedNetwork({ datadir: scratchFolder() });
    await net.runTo(10);
    net.time.interval = 56;
    await net.db.receiveGossip("block", withWrongStateRoot(child(net.blocks.at(-1)!, 11)).ssz);
    await net.runTo(14, NOBODY);
    const problem = { code: "NO_PEERS", message: "no peer reachable" } as const;
    await net.runTo(40, { network: { syncStatus: "idle", problem } });
    expect(codesOf(await net.db.getValidators())).toEqual(["NO_PEERS", "BLOCK_REJECTED"]);
    await net.stop();
    net.time.interval += 500;
    const reader = await net.reopen({ readOnly: true });
    expect((await reader.getValidators()).diagnosis).toMatch(
      /^This node had a problem when it last ran, in slot 40: no peer reachable/,
    );
    expect(codesOf(await reader.getValidators({ at: 30 }))).toEqual(["NO_PEERS"]);
    expect(codesOf(await reader.getValidators({ at: 14 }))).toEqual(["NOT_LISTENING"]);
    expect((await reader.getIncidents()).incidents).toEqual([]);
  });

  const pairs = [0, 1, 2].map((at) => ({
    voters: [2 * at, 2 * at + 1],
    pick: (all: any[]) => all[at],
  }));
  test.each([
    ["TARGETS_SPLIT", { groups: pairs }],
    ["TARGET_STUCK", { groups: [{ voters: EVERYONE, pick: () => undefined }] }],
    ["TARGETS_SKIP_SLOTS", { groups: [{ voters: EVERYONE, pick: (all: any[]) => all[1] }] }],
    ["SOURCE_STUCK", { groups: [{ voters: EVERYONE, source: a1 }] }],
    ["VOTES_NOT_INCLUDED", { includes: false }],
    ["NO_BLOCKS", { proposes: false }],
  ])("%s is named in every slot, and never called a wait", async (code, script) => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    const reports = (await net.runTo(120, script)).slice(30);
    for (const report of reports) expect(codesOf(report), report.diagnosis).toContain(code);
    expect(allCodesOf(reports)).not.toContain("RECOVERING");
    // The chain alone tells the same, where blocks hold the votes.
    if (!("groups" in script)) return;
    const blind = await open({ genesis, clock: clockAt(genesis, 120) });
    for (const { ssz } of net.blocks) await blind.importBlock(ssz);
    expect(codesOf(await blind.getValidators())).toEqual(
      expect.arrayContaining([code, "BLOCKS_ALONE"]),
    );
  });

  test("blocks without votes, and no gossip, make nobody silent", async () => {
    const net = await scriptedNetwork({ datadir: scratchFolder() });
    await net.stop();
    await net.runTo(10);
    await net.runTo(30, { includes: false });
    await net.start();
    const report = await net.db.getValidators();
    expect(codesOf(report)).toEqual(["NO_VOTES_IN_BLOCKS", "BLOCKS_ALONE"]);
    expect(statusesOf(report)).toEqual(Array(6).fill("unknown"));
  });

  test("an index never reads as a count", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10, { groups: [{ voters: [1, 2, 3, 4, 5] }] });
    await net.db.receiveGossip("attestation", single(vote([0], unknownBlock, { slot: 10 })));
    expect((await net.db.getValidators()).diagnosis).toContain("On another branch: validator 0.");
    const named = await net.db.getValidators({ nodes: { אלף: [0] } });
    expect(named.diagnosis).toContain("On another branch: \u2068אלף\u2069 (validator 0).");
  });
});
