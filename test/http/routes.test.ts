import { expect, test, vi } from "vitest";
import { tables } from "../../src/main/engine/store/schema.js";
import { WriteBatch } from "../../src/main/engine/store/tables.js";
import { deferred } from "../../src/shared/async/promises.js";
import { toHex } from "../../src/shared/bytes.js";
import { Block, SignedBlock } from "../../src/ssz.js";
import { generateChain } from "../../src/testing.js";
import { backendOf, importAll, open } from "../support/engine.js";
import { routesOf } from "./support.js";

const chain = generateChain({ slots: 20, validators: 4, proofBytes: 50 });
const globals = [Request, Response];

async function serve() {
  const db = await open({ genesis: chain.genesis });
  await importAll(db, chain.response());
  return routesOf(db);
}

test("blocks, headers and states are SSZ unless JSON is asked for", async () => {
  const { db, get, json } = await serve();
  const block = (await db.getBlock(7))!;
  const state = (await db.getState(7))!;
  for (const [path, ssz] of [
    ["blocks/7", block.ssz!],
    [`blocks/${block.root}/header`, block.headerSsz],
    [`states/${state.root}`, state.ssz],
  ] as const) {
    const response = await get(path);
    expect(response.headers.get("content-type")).toBe("application/octet-stream");
    expect(Buffer.from(await response.arrayBuffer())).toEqual(Buffer.from(ssz));
  }
  expect(await json("blocks/7/header")).toMatchObject({ slot: "7", parent_root: block.parentRoot });
  expect((await json("states/7")).historical_block_hashes).toHaveLength(7);
  const preferred = await get("blocks/7", {
    headers: { accept: "application/octet-stream;q=0.5, application/json" },
  });
  expect(preferred.headers.get("content-type")).toBe("application/json");
  expect([Request, Response]).toEqual(globals);
});

test("a uint64 is exact in JSON", async () => {
  const { db, json } = await serve();
  const stored = (await db.getBlock(7))!;
  const block = SignedBlock.deserialize(stored.ssz!);
  block.block.body.attestations[0]!.data.slot = 2n ** 64n - 1n;
  vi.spyOn(db, "getBlock").mockResolvedValue({ ...stored, ssz: SignedBlock.serialize(block) });
  expect((await json("blocks/7")).block.body.attestations[0].data.slot).toBe(
    "18446744073709551615",
  );
});

test("fork choice, the justified checkpoint and the metrics follow the status", async () => {
  const { db, url, json } = await serve();
  const { head, justified, finalized } = db.status();
  expect(await json("checkpoints/justified")).toEqual(justified);
  const tree = await json("fork_choice");
  expect(tree).toMatchObject({ head: head.root, finalized, validator_count: 4 });
  expect(tree.nodes[0]).toMatchObject(finalized);
  expect(await (await fetch(`${url}/metrics`)).text()).toContain("lean_head_slot 20\n");
});

test("the finalized block is served without its proof, where none is held", async () => {
  const { db, get } = await routesOf(await open({ genesis: chain.genesis }));
  const ssz = new Uint8Array(await (await get("blocks/finalized")).arrayBuffer());
  const { block, proof } = SignedBlock.deserialize(ssz);
  expect(toHex(Block.hashTreeRoot(block))).toBe(db.status().finalized.root);
  expect(proof.proof).toHaveLength(0);
});

test("each kind of failure has its status", async () => {
  const { db, get } = await serve();
  for (const [path, status] of [
    ["blocks/21", 404],
    ["blocks/genesis", 404],
    [`states/0x${"1".repeat(64)}`, 404],
    ["states/99999999999999999999999", 404],
    ["states/0x12", 400],
    ["blocks/%ff", 400],
    ["other", 404],
  ] as const)
    expect((await get(path)).status, path).toBe(status);
  expect((await get("health", { method: "POST" })).status).toBe(405);

  const damage = new WriteBatch();
  damage.delete(tables.proofs, (await db.getHeader(5))!);
  await backendOf(db).write(damage.operations);
  await db.prune();
  await db.tick({ interval: db.status().interval + 1 });
  expect((await get("blocks/5")).status).toBe(500);
  await db.close();
  expect((await get("health")).status).toBe(503);
});

test("states in flight are bounded, and their places come back when clients leave", async () => {
  const { db, get } = await serve();
  const gate = deferred<undefined>();
  const getState = vi.spyOn(db, "getState").mockReturnValue(gate.promise);
  const leave = new AbortController();
  const waiting = Array.from({ length: 8 }, () => get("states/3", { signal: leave.signal }));
  await expect.poll(() => getState.mock.calls.length, { timeout: 60_000 }).toBe(8);
  expect((await get("states/3")).status).toBe(503);
  expect((await get("blocks/3")).status).toBe(200);
  leave.abort();
  await Promise.allSettled(waiting);
  getState.mockRestore();
  gate.resolve(undefined);
  for (let turn = 0; turn < 20; turn++)
    await expect.poll(async () => (await get("states/3")).status, { timeout: 60_000 }).toBe(200);
});
