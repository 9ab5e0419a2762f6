import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { identifyBlock, type OpenOptions } from "../../src/index.js";
import { clockAt, smallChain, withWrongStateRoot } from "../support/chains.js";
import { open, responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { a1, a2, a3, altered, startNode } from "../support/test-node.js";

function recorder() {
  const log: string[] = [];
  return {
    log,
    logger: { warn: (text: string) => log.push(text), error: (text: string) => log.push(text) },
  };
}

async function node(options: Partial<OpenOptions> = { datadir: scratchFolder() }) {
  const { log, logger } = recorder();
  return { log, datadir: options.datadir!, ...(await startNode(9, { ...options, logger })) };
}

const wrong = (fill: number, proof?: Uint8Array) =>
  altered(a1, { stateRoot: Buffer.alloc(32, fill) }, proof);

test.each([true, false])(
  "a block from gossip is logged and saved once (on disk: %s)",
  async (isOnDisk) => {
    const { db, log } = await node(isOnDisk ? undefined : {});
    const { root, parentRoot } = identifyBlock(wrong(1));
    for (const source of ["alice", "bob"])
      await db.receiveGossip("block", wrong(1), { source, client: "zeam" });
    const [saved, ...others] = await db.listRejectedBlocks();
    expect(others).toEqual([]);
    expect(saved).toMatchObject({
      slot: 1,
      root,
      parentRoot,
      proposerIndex: 1,
      peer: "alice",
      client: "zeam",
      code: "STATE_ROOT_MISMATCH",
    });
    expect(log).toEqual([
      `rejected block ${root} at slot 1, proposer 1, from peer alice (client zeam): STATE_ROOT_MISMATCH: ${saved!.message}; saved as ${saved!.file ?? saved!.id}`,
    ]);
    expect(await db.getRejectedBlock(saved!.id)).toEqual(Buffer.from(wrong(1)));
    if (isOnDisk) expect(readFileSync(saved!.file!)).toEqual(Buffer.from(wrong(1)));
    expect(await db.metrics()).toContain("\nverity_rejected_blocks_total 2\n");
  },
);

test("a block that fails once its parent has come is saved, and one that only waits is not", async () => {
  const { db, add, log } = await node();
  await db.receiveGossip("block", withWrongStateRoot(a2).ssz, { source: "alice" });
  await db.receiveGossip("block", a3.ssz, { source: "bob" });
  await expect(db.importBlock(wrong(1))).rejects.toThrow();
  expect(await db.listRejectedBlocks()).toEqual([]);
  await add(a1);
  expect(await db.listRejectedBlocks()).toMatchObject([{ slot: 2, peer: "alice", client: null }]);
  expect(log).toHaveLength(1);
});

test("a block from a range is logged and saved with its sender", async () => {
  const chain = smallChain({ slots: 10 });
  const bad = withWrongStateRoot(chain.at(10));
  const { log, logger } = recorder();
  const db = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 10), logger });
  const peer = chain.peer("mallory", (asked) => [
    responseOf(asked.map((block) => (block.slot === 10 ? bad : block))),
  ]);
  await db.syncFrom([{ ...peer, client: "ream" }]);
  expect(log).toEqual([
    expect.stringContaining("at slot 10, proposer 2, from peer mallory (client ream)"),
  ]);
  const [saved] = await db.listRejectedBlocks();
  expect(await db.getRejectedBlock(saved!.id)).toEqual(Buffer.from(bad.ssz));
});

test("a chunk of a range that is no block is saved", async () => {
  const chain = smallChain({ slots: 10 });
  const junk = { ...chain.at(10), ssz: Buffer.alloc(300, 7) };
  const db = await open({
    genesis: chain.genesis,
    clock: clockAt(chain.genesis, 10),
    logger: recorder().logger,
  });
  await db.syncFrom([
    chain.peer("mallory", (asked) => [
      responseOf(asked.map((block) => (block.slot === 10 ? junk : block))),
    ]),
  ]);
  const [saved] = await db.listRejectedBlocks();
  expect(saved).toMatchObject({ peer: "mallory", code: "DECODE_ERROR" });
  expect(await db.getRejectedBlock(saved!.id)).toEqual(junk.ssz);
});

test("a check gives an import's reason and saves the block, but imports none", async () => {
  const { db } = await node();
  await db.checkBlock(a1.ssz);
  await expect(db.checkBlock(a2.ssz)).rejects.toMatchObject({ code: "UNKNOWN_PARENT_BLOCK" });
  expect(await db.listRejectedBlocks()).toEqual([]);
  const invalid = [
    wrong(1),
    altered(a1, { proposerIndex: 2n }),
    altered(a1, { slot: 97n }),
    Buffer.from("junk"),
  ];
  for (const ssz of invalid) {
    const { code } = await db.importBlock(ssz).catch((error) => error);
    await expect(db.checkBlock(ssz, { source: "alice" })).rejects.toMatchObject({ code });
  }
  expect(await db.listRejectedBlocks()).toMatchObject(Array(4).fill({ peer: "alice" }));
  expect(db.status().head.slot).toBe(0);
});

test("repeats of one block do not hide the next", async () => {
  const { db } = await node();
  for (const fill of [...Array(40).fill(1), 2])
    await db.receiveGossip("block", wrong(fill), { source: "alice" });
  expect(await db.listRejectedBlocks()).toHaveLength(2);
});

test("bytes that are no block are saved, and a peer's name stays on its line", async () => {
  const { db, log, datadir } = await node();
  await db.receiveGossip("block", Buffer.from("junk"), {
    source: "../x\n\u001b[2J",
    client: "c".repeat(9999),
  });
  const [saved] = await db.listRejectedBlocks();
  expect(saved).toMatchObject({
    slot: null,
    root: null,
    code: "DECODE_ERROR",
    peer: "../x\ufffd\ufffd[2J",
  });
  expect(log[0]).toMatch(/^rejected a block that does not decode, [^\n]{0,600}$/);
  expect(readdirSync(join(datadir, "rejected")).sort()).toEqual([
    `${saved!.id}.json`,
    `${saved!.id}.ssz`,
  ]);
  expect(await db.getRejectedBlock("../chain/CURRENT")).toBeUndefined();
});

test("a flood stays within the bounds across restarts, and leaves another peer's block", {
  tags: "long",
}, async () => {
  const { db, log, datadir, reopen } = await node();
  await db.receiveGossip("block", wrong(0), { source: "honest" });
  const proof = new Uint8Array(2 ** 19);
  for (let fill = 1; fill <= 100; fill++)
    await db.receiveGossip("block", wrong(fill, proof), { source: "flooder" });
  expect(log.length).toBeLessThan(60);
  await db.close();
  for (const start of [101, 133, 165]) {
    const again = await reopen();
    for (let fill = start; fill < start + 32; fill++)
      await again.receiveGossip("block", wrong(fill, proof), { source: "flooder" });
    await again.close();
  }
  const folder = join(datadir, "rejected");
  const sizes = readdirSync(folder)
    .filter((name) => name.endsWith(".ssz"))
    .map((name) => statSync(join(folder, name)).size);
  expect(sizes).toHaveLength(64);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(32 * 2 ** 20);
  const saved = await (await reopen({ readOnly: true })).listRejectedBlocks();
  expect(saved.map(({ root }) => root)).toEqual(
    expect.arrayContaining([identifyBlock(wrong(0)).root, identifyBlock(wrong(196)).root]),
  );
});

test("large messages are bounded by their bytes", async () => {
  const { db } = await node({});
  for (let fill = 1; fill <= 20; fill++) {
    await db.receiveGossip("block", Buffer.alloc(3_000_000, fill), { source: "flooder" });
    await db.listRejectedBlocks();
  }
  expect(await db.listRejectedBlocks()).toHaveLength(11);
});

test("a damaged file is named, and a folder that cannot be written stops nothing", async () => {
  const { db } = await node();
  await db.receiveGossip("block", wrong(1));
  const [{ id, file }] = (await db.listRejectedBlocks()) as any;
  writeFileSync(file, wrong(2));
  await expect(db.getRejectedBlock(id)).rejects.toMatchObject({ code: "DATABASE_CORRUPT" });
  writeFileSync(file.replace(/ssz$/, "json"), "{}");
  expect(await db.listRejectedBlocks()).toMatchObject([
    { code: "DATABASE_CORRUPT", message: expect.stringContaining(id) },
  ]);

  const blocked = await node();
  writeFileSync(join(blocked.datadir, "rejected"), "");
  expect((await blocked.db.receiveGossip("block", wrong(1))).verdict).toBe("reject");
  await blocked.add(a1);
  await blocked.db.close();
  expect(blocked.log.at(-1)).toMatch(/^cannot save rejected block 1-/);
});
