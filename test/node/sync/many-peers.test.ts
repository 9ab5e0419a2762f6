import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { type PeerFault, PeerSet, type SyncPeer, type SyncProgress } from "../../../src/index.js";
import { deferred } from "../../../src/shared/async/promises.js";
import { encodeErrorChunk } from "../../../src/shared/wire/chunks.js";
import { checkpointOf, clockAt, smallChain, stallingAfter } from "../../support/chains.js";
import { importAll, open, responseOf } from "../../support/engine.js";

const chain = smallChain({ slots: 100 });
const { genesis, tip } = chain;
const openAt = (slot: number) => open({ genesis, clock: clockAt(genesis, slot) });
const synced = { outcome: "synced", head: tip };
const refusal = () => [encodeErrorChunk("RESOURCE_UNAVAILABLE", "not held")];

const announcing = (peer: SyncPeer, head: SyncPeer["status"]["head"]): SyncPeer => ({
  ...peer,
  status: { head, finalized: head },
});

test("downloads from all peers at once, with at most two requests to each", async () => {
  const open = new Map<string, number>();
  const allAsked = deferred();
  let most = 0;
  const peers = ["a", "b", "c", "d"].map((id) =>
    chain.peer(id, async function* (blocks, { signal }) {
      open.set(id, (open.get(id) ?? 0) + 1);
      signal.addEventListener("abort", () => open.set(id, (open.get(id) ?? 0) - 1));
      most = Math.max(most, ...open.values());
      if (open.size === 4) allAsked.resolve();
      await allAsked.promise;
      yield responseOf(blocks);
    }),
  );
  expect(await (await openAt(100)).syncFrom(peers, { rangeSlots: 2 })).toMatchObject(synced);
  expect(most).toBeLessThanOrEqual(2);
});

test("asks another peer for a slow one's batch, long before its time-out", async () => {
  const peers = [chain.peer("silent", () => stallingAfter()), chain.peer("quick")];
  expect(await (await openAt(100)).syncFrom(peers, { timeoutMs: 3_600_000 })).toMatchObject(synced);
});

test("on a fork, silent peers do not keep an honest one from its turn", async () => {
  const db = await openAt(100);
  await importAll(db, smallChain({ slots: 100, stalls: [{ from: 21, to: 100 }] }).response());
  const peers = [chain.peer("silent", () => stallingAfter()), chain.peer("honest")];
  expect(await db.syncFrom(peers, { timeoutMs: 3_600_000 })).toMatchObject(synced);
});

test("follows peers that join, leave and announce a new head", async () => {
  const [peers, asked] = [new PeerSet(), deferred<AbortSignal>()];
  peers.set(
    chain.peer("leaving", (_, { signal }) => {
      asked.resolve(signal);
      return stallingAfter();
    }),
  );
  const joining = chain.peer("joining", (blocks) => {
    peers.set(joining);
    return [responseOf(blocks)];
  });
  const syncing = (await openAt(100)).syncFrom(peers);
  const signal = await asked.promise;
  peers.set(announcing(joining, chain.at(10)));
  peers.delete("leaving");
  expect(await syncing).toMatchObject({ ...synced, faults: [] });
  expect(signal.aborted).toBe(true);
});

test("a set holds 256 peers", () => {
  const peers = new PeerSet();
  for (let id = 0; id < 256; id++) peers.set(chain.peer(String(id)));
  peers.set(chain.peer("0"));
  expect(() => peers.set(chain.peer("one more"))).toThrow("from 0 to 256");
});

test("names the peer that left blocks out, not the one whose batch then fails to connect", async () => {
  const hiding = chain.peer("hiding", (blocks) => [
    responseOf(blocks.filter(({ slot }) => slot < 15)),
  ]);
  const empty = chain.peer("empty", () => []);
  const told: PeerFault[] = [];
  const options = { rangeSlots: 20, onFault: (fault: PeerFault) => told.push(fault) };
  const result = await (await openAt(100)).syncFrom([hiding, empty, chain.peer("honest")], options);
  expect(result).toMatchObject({ ...synced, faults: told });
  expect(told.map(({ peer, code, invalid }) => [peer, code, invalid]).sort()).toEqual([
    ["empty", "NOT_FOUND", false],
    ["hiding", "NOT_FOUND", false],
  ]);
});

test.each([101, 50_000_000])("one false Status, of slot %i, decides nothing", async (slot) => {
  const liar = announcing(chain.peer("liar", refusal), { slot, root: `0x${"ab".repeat(32)}` });
  const result = await (await openAt(100)).syncFrom([liar, chain.peer("honest")]);
  expect(result).toMatchObject({ ...synced, faults: [{ peer: "liar", invalid: false }] });
});

test("peers that leave out what we need call for a checkpoint, though a stale one agrees with us", async () => {
  const db = await openAt(3650);
  await importAll(db, chain.response(1, 10));
  const pruned = (id: string) =>
    chain.peer(id, (blocks) => [responseOf(blocks.filter(({ slot }) => slot >= 50))]);
  const peers = [announcing(chain.peer("stale"), chain.at(10)), pruned("first"), pruned("second")];
  expect(await db.syncFrom(peers)).toMatchObject({
    outcome: "checkpoint-required",
    faults: [{ code: "RESOURCE_UNAVAILABLE" }, { code: "RESOURCE_UNAVAILABLE" }],
  });
});

test("reports where it stands in each phase, also to a listener that throws", async () => {
  const db = await open({ genesis, checkpoint: await checkpointOf(await chain.engine(), 50) });
  const seen: SyncProgress[] = [];
  const onStatus = (progress: SyncProgress) => {
    seen.push(progress);
    throw new Error("of no account");
  };
  await db.syncFrom([chain.peer("first"), chain.peer("second")], { backfill: true, onStatus });
  expect(seen[0]).toEqual({
    phase: "forward",
    slot: 50,
    targetSlot: 100,
    blocksPerSecond: 0,
    secondsLeft: undefined,
    peersInUse: 2,
  });
  expect(seen.find(({ phase }) => phase === "backfill")).toMatchObject({ slot: 50, targetSlot: 0 });
  expect(seen.at(-1)).toMatchObject({ slot: 0, secondsLeft: 0, peersInUse: 0 });
  expect(seen.at(-1)?.blocksPerSecond).toBeGreaterThan(0);
});

test("sleeps while a peer is silent, and ends once gossip has brought that peer's head", async () => {
  const db = await openAt(100);
  await importAll(db, chain.response(1, 99));
  const { status, ...silent } = chain.peer("silent", () => stallingAfter());
  let looks = 0;
  const watched = {
    ...silent,
    get status() {
      looks++;
      return status;
    },
  };
  const syncing = db.syncFrom([watched], { timeoutMs: 3_600_000 });
  await vi.waitUntil(() => looks > 0);
  const looksBefore = looks;
  // With the time held still, no deadline passes however slow the machine is.
  vi.spyOn(performance, "now").mockReturnValue(performance.now());
  await sleep(300);
  expect(looks).toBe(looksBefore);
  await db.importBlock(chain.at(100).ssz);
  expect(await syncing).toMatchObject({ ...synced, imported: 0, faults: [] });
});

test("the last report of a sync that has failed is short of its target, and promises no time", async () => {
  const db = await open({ genesis });
  const peer = chain.peer("dies", (blocks, { from }) => {
    if (from > 25) throw new Error("connection refused");
    return [responseOf(blocks)];
  });
  const seen: SyncProgress[] = [];
  const result = await db.syncFrom([peer], { rangeSlots: 25, onStatus: (it) => seen.push(it) });
  expect(result.outcome).toBe("stalled");
  expect(seen.at(-1)).toMatchObject({ slot: 25, targetSlot: 100, secondsLeft: undefined });
});
