import {
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { toHex } from "../../src/index.js";
import { IncidentLog } from "../../src/main/diagnostics/record/incident-log.js";
import { MIB } from "../../src/shared/constants.js";
import { bitlistOf } from "../../src/shared/ssz/bitlist.js";
import { AttestationData } from "../../src/ssz.js";
import { clockAt, smallChain } from "../support/chains.js";
import { engineOf, importAll, open } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { a1, single, startNode, vote } from "../support/test-node.js";
import { codesOf, scriptedNetwork } from "./scripted-network.js";

const bytesIn = (folder: string) =>
  readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);

/** A node of 4,096 validators that hears so many different votes in each slot. */
async function hearVotes(slots: number, votesPerSlot: number, diagnosticsBytes?: number) {
  const { genesis } = smallChain({ slots: 1, validators: 4096 });
  const datadir = scratchFolder();
  let slot = 0;
  const options = { datadir, genesis, diagnosticsBytes, clock: () => clockAt(genesis, slot)() };
  const groups = Array.from({ length: votesPerSlot }, (_, group) =>
    bitlistOf(
      [...Array(4096).keys()].filter((it) => it % votesPerSlot === group),
      4096,
    ),
  );
  const db = await open(options);
  while (slot < slots) {
    slot++;
    db.reportNetwork({ syncStatus: "synced" });
    for (const [group, voters] of groups.entries()) {
      const data = Buffer.from(
        AttestationData.serialize(vote([0], { ...a1, slot: group }, { slot }).data),
      );
      engineOf(db).events.emit({ name: "voteSeen", detail: { data, voters } });
    }
  }
  await db.close();
  return {
    folder: join(datadir, "diagnostics"),
    reader: await open({ ...options, readOnly: true }),
  };
}

test("at the rate of 4,096 validators with eight votes a slot, a day fits the default size", async () => {
  const { folder } = await hearVotes(640, 8);
  expect((bytesIn(folder) / 640) * 21_600).toBeLessThan(123 * MIB);
});

test("the oldest votes give way, and their slots are no longer said to be heard", {
  tags: "long",
}, async () => {
  const { folder, reader } = await hearVotes(640, 64, 16 * MIB);
  expect(bytesIn(folder)).toBeLessThan(16 * MIB);
  expect(bytesIn(folder)).toBeGreaterThan(8 * MIB);
  const [old, recent] = [
    await reader.getValidators({ at: 100 }),
    await reader.getValidators({ at: 600 }),
  ];
  expect([old.basis, old.validators[7]!.status]).toEqual(["blocks", "unknown"]);
  expect([recent.basis, recent.validators[7]!.lastVoteSlot]).toEqual(["gossip", 600]);
});

test("a size that cannot hold one page is refused", async () => {
  await expect(startNode(1, { diagnosticsBytes: MIB })).rejects.toThrow("diagnosticsBytes");
});

test("an import writes no record", async () => {
  const datadir = scratchFolder();
  const chain = smallChain({ slots: 100 });
  const db = await open({ datadir, genesis: chain.genesis, clock: clockAt(chain.genesis, 100) });
  await importAll(db, chain.response());
  await db.close();
  expect(readdirSync(datadir)).not.toContain("diagnostics");
});

test("the record can be deleted", async () => {
  const datadir = scratchFolder();
  const net = await scriptedNetwork({ datadir });
  await net.runTo(20);
  await net.stop();
  rmSync(join(datadir, "diagnostics"), { recursive: true });
  await net.start();
  expect(await net.db.getValidators({ at: 15 })).toMatchObject({
    basis: "blocks",
    verdict: "finalizing",
  });
});

describe("slots whose votes are lost rest on blocks alone, and nobody is blamed", () => {
  const damage = (folder: string) => {
    const path = join(folder, "votes-32");
    writeFileSync(path, readFileSync(path).fill(7, 40, 41));
  };
  const remove = (folder: string) => rmSync(join(folder, "votes-32"));
  test.each([
    ["an old page is damaged", damage, 130],
    ["an old page is deleted", remove, 130],
    ["the newest page is damaged", damage, 61],
    ["the newest page is deleted", remove, 61],
  ])("%s", async (_, lose, lastSlot) => {
    const datadir = scratchFolder();
    const net = await scriptedNetwork({ datadir });
    await net.runTo(34);
    await net.runTo(60, { includes: false });
    await net.runTo(lastSlot);
    expect(codesOf(await net.db.getValidators({ at: 55 }))).toEqual(["VOTES_NOT_INCLUDED"]);
    await net.stop();
    lose(join(datadir, "diagnostics"));
    await net.start();
    await net.runTo(lastSlot + 1);
    const check = async (db: typeof net.db) => {
      expect((await db.getIncidents()).incidents).toMatchObject([{ validators: [] }]);
      const report = await db.getValidators({ at: 55 });
      expect(codesOf(report)).toEqual(["NO_VOTES_IN_BLOCKS", "BLOCKS_ALONE"]);
    };
    await check(net.db);
    await net.stop();
    await check(await net.reopen({ readOnly: true }));
  });
});

test("slots without any vote still count as heard after a restart", async () => {
  const net = await scriptedNetwork({ datadir: scratchFolder() });
  await net.runTo(10);
  await net.runTo(120, { groups: [], proposes: false });
  await net.stop();
  const reader = await net.reopen({ readOnly: true });
  expect(codesOf(await reader.getValidators({ at: 80 }))).toEqual(["ALL_SILENT"]);
});

test("a reader takes nothing that the node has heard since it opened", async () => {
  const net = await scriptedNetwork({ datadir: scratchFolder() });
  await net.runTo(20);
  const reader = await net.reopen({ readOnly: true });
  await net.runTo(60);
  await net.stop();
  const report = await reader.getValidators();
  expect([report.toSlot, ...codesOf(report)]).toEqual([20, "NOT_LISTENING"]);
  expect((await reader.getIncidents()).incidents).toEqual([]);
});

test("a clock that is wrong for a while erases nothing, and leaves nothing", async () => {
  const net = await scriptedNetwork();
  await net.runTo(20);
  for (const slot of [0, 1, 40, 41, 42, 43, 44, 45, 46]) {
    net.time.interval = slot * 5;
    net.db.reportNetwork({ syncStatus: "synced" });
  }
  await net.runTo(22);
  net.time.interval = 50 * 5;
  expect(await net.db.getValidators({ at: 15 })).toMatchObject({ basis: "gossip" });
  expect(await net.db.getIncidents()).toMatchObject({ incidents: [] });
});

async function closedAfterVote() {
  const datadir = scratchFolder();
  const node = await startNode(1, { datadir });
  await node.add(a1);
  await node.db.submitAttestation(single(vote([4], a1)));
  await node.db.close();
  const lastVotes = async () =>
    (await (await node.reopen({ readOnly: true })).getValidators()).validators
      .slice(4)
      .map((it) => it.lastVoteSlot);
  return { ...node, datadir, lastVotes };
}

test.each(["votes-0", "listening", "incidents"])(
  "damage in %s fails a reader by name, and a writer goes on without it",
  async (name) => {
    const { datadir, reopen, lastVotes } = await closedAfterVote();
    const path = join(datadir, "diagnostics", name);
    writeFileSync(path, Buffer.alloc(80, 7));
    await expect(lastVotes()).rejects.toMatchObject({
      code: "DATABASE_CORRUPT",
      message: expect.stringContaining(path),
    });
    const warnings = new Set<string>();
    const writer = await reopen({ logger: { warn: (text) => warnings.add(text), error() {} } });
    await writer.submitAttestation(single(vote([5], a1)));
    await writer.close();
    expect([...warnings]).toEqual([expect.stringContaining(path)]);
    expect(await lastVotes()).toEqual([name === "votes-0" ? null : 1, 1]);
  },
);

test("the seen-votes of release 0.3.0 is read, and a writer moves it into the record", async () => {
  const { datadir, reopen, lastVotes } = await closedAfterVote();
  renameSync(join(datadir, "diagnostics/votes-0"), join(datadir, "seen-votes"));
  rmSync(join(datadir, "diagnostics"), { recursive: true });
  expect(await lastVotes()).toEqual([1, null]);
  const writer = await reopen();
  await writer.submitAttestation(single(vote([5], a1)));
  await writer.close();
  expect(existsSync(join(datadir, "seen-votes"))).toBe(false);
  expect(await lastVotes()).toEqual([1, 1]);
});

test("a validator that signs twice in every slot pushes out no other's evidence", () => {
  const log = new IncidentLog(8);
  for (let slot = 1; slot <= 5000; slot++) {
    const voters = toHex(bitlistOf([slot === 3 ? 7 : 0], 8));
    log.addDoubleVote({ slot, votes: [`0x${slot}a`, `0x${slot}b`], voters, verified: true });
  }
  const slots = log.toJSON().doubleVotes.map(({ slot }) => slot);
  expect([slots.length, ...slots.slice(0, 2), slots.at(-1)]).toEqual([1024, 1, 3, 5000]);
});
