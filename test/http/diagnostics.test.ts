import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clockAt, smallChain, withWrongStateRoot } from "../support/chains.js";
import { scratchFolder } from "../support/files.js";
import { a1, a2, a3, child, startNode, vote } from "../support/test-node.js";
import { routesOf } from "./support.js";

test("the validators route gives the database's report, whatever its size", async () => {
  const db = await smallChain({ slots: 20, validators: 600 }).engine();
  const nodes = { one: [1, 599] };
  const { get, json } = await routesOf(db, { nodes });
  expect(await json("validators")).toEqual(await db.getValidators({ nodes }));
  expect((await json("validators?window=5")).fromSlot).toBe(16);
  expect((await get("validators?window=x")).status).toBe(400);
});

test("the node is ready only with a peer and a recent head", async () => {
  const chain = smallChain({ slots: 10 });
  const statusOf = async (slot: number, sync?: "idle" | "syncing" | "synced") => {
    const network = sync && { peerId: "id", syncStatus: () => sync, metrics: async () => "" };
    const { get } = await routesOf(await chain.engine({ clock: clockAt(chain.genesis, slot) }), {
      network,
    });
    return (await get("ready")).status;
  };
  const cases = [
    statusOf(11, "synced"),
    statusOf(11, "idle"),
    statusOf(11),
    statusOf(13, "syncing"),
    statusOf(15, "synced"),
  ];
  expect(await Promise.all(cases)).toEqual([200, 503, 503, 503, 503]);
});

test("rejected blocks are served without the node's paths, and a missing block says why", async () => {
  const { db } = await startNode(3, { datadir: scratchFolder() });
  const { ssz } = withWrongStateRoot(a1);
  await db.receiveGossip("block", ssz, { source: "alice" });
  const { get, json } = await routesOf(db);
  const [{ file: _, ...listed }] = (await db.listRejectedBlocks()) as any;
  expect(await json("rejected_blocks")).toEqual({ blocks: [listed] });
  expect(new Uint8Array(await (await get(`rejected_blocks/${listed.id}`)).arrayBuffer())).toEqual(
    ssz,
  );
  expect((await get("rejected_blocks/..%2Fchain%2FCURRENT")).status).toBe(404);
  expect((await json("blocks/9")).error.message).toContain("still to come");
});

test("a reorg is an event with the Beacon API's fields", async () => {
  const { db, add } = await startNode(9, {});
  const old = child(a2, 5, vote([0], a2));
  await add(a1, a2, old);
  const { get } = await routesOf(db);
  const reader = (await get("events?topics=chain_reorg"))
    .body!.pipeThrough(new TextDecoderStream())
    .getReader();
  await reader.read();
  const winner = child(a3, 6, vote([1, 2], a3));
  await add(a3, winner);
  const data = {
    slot: 6,
    depth: 3,
    old_head_block: old.root,
    new_head_block: winner.root,
    old_head_state: old.stateRoot,
    new_head_state: winner.stateRoot,
  };
  expect((await reader.read()).value).toBe(`event: chain_reorg\ndata: ${JSON.stringify(data)}\n\n`);
});

test("the page has its data even if the rejected blocks cannot be read", async () => {
  const datadir = scratchFolder();
  const { db } = await startNode(3, { datadir });
  writeFileSync(join(datadir, "rejected"), "");
  const { url } = await routesOf(db);
  expect(await (await fetch(`${url}/page/data`)).json()).toMatchObject({
    rejected: null,
    currentSlot: 3,
  });
});
