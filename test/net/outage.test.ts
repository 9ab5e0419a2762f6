import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import { encodeStatusRequest, PROTOCOL_IDS } from "../../src/index.js";
import { encodeChunk, RESPONSE_CODES } from "../../src/shared/wire/chunks.js";
import { routesOf } from "../http/support.js";
import { cli, cliJson } from "../support/cli.js";
import { backendOf, dumpTables, importAll, open, responseOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { dump, writeModule } from "../support/modules.js";
import { readAll, startRawPeer } from "./raw-peer.js";
import { eventually, startFollower, startNode, testChain } from "./support.js";

const INDEXER = `export function onEvent({ block }, store, chain) {
  if (block) lib.setJson(store, String(block.slot), [block.root, block.finalized, chain.state().slot.toString()]);
}`;

it("a follower that was off for longer than its peers serve comes back with the same command", {
  tags: "long",
}, async () => {
  const [stoppedAt, slots] = [30, 3800];
  const chain = testChain({ slots, genesisTime: Math.floor(Date.now() / 1000) - 4 * slots });
  const response = (from: number) => [
    responseOf(chain.blocks(from, slots).map((ssz) => ({ ssz }))),
  ];
  // Until the outage, the peer's clock makes its first blocks recent enough to serve.
  let slotsBehind = slots - stoppedAt;
  const clock = () => Date.now() - 4000 * slotsBehind;
  const peer = await startNode(chain, stoppedAt, {}, { clock });
  const server = await routesOf(peer.db);
  const manifest = writeModule(scratchFolder(), "a", INDEXER);
  const flags = ["--bootnode", peer.address, "--checkpoint-url", server.url, "--module", manifest];
  const datadir = scratchFolder();
  await cli("init", "--datadir", datadir, "--genesis", chain.genesisFile);

  const before = await startFollower(chain, flags, datadir);
  await eventually(async () => (await before.get("modules/a")).cursor?.slot).toBe(stoppedAt);
  const { peer_id } = await before.get("node/identity");
  await before.kill("SIGTERM");

  slotsBehind = 0;
  await importAll(peer.db, response(stoppedAt + 1));
  const after = await startFollower(chain, flags, datadir);
  await eventually(after.head).toBe(chain.root(slots));
  expect(await after.get("node/identity")).toMatchObject({ peer_id });
  expect(after.output.stderr).toContain(`moved from slot ${stoppedAt} to the checkpoint`);
  await eventually(async () => (await fetch(`${after.url}/lean/v0/blocks/400`)).status).toBe(200);
  expect(await after.kill("SIGTERM")).toBe(0);
  const { history } = (await cliJson("status", "--datadir", datadir)).json;
  expect(history.blocks).toMatchObject([{ fromSlot: 0, toSlot: stoppedAt }, { toSlot: slots }]);

  const gap = join(scratchFolder(), "gap.ssz_snappy");
  writeFileSync(gap, response(stoppedAt + 1)[0]!);
  expect(await cli("import", "--datadir", datadir, gap, "--module", manifest)).toMatchObject({
    status: 0,
  });

  const wholeDatadir = scratchFolder();
  const whole = await open({ datadir: wholeDatadir, genesis: chain.genesisFile });
  await importAll(whole, response(1));
  await whole.modules.load(manifest);
  await whole.modules.caughtUp();
  expect(await dump(datadir, "a")).toEqual(await dump(wholeDatadir, "a"));
  const db = await open({ datadir, readOnly: true });
  const [rows, expected] = [await dumpTables(backendOf(db)), await dumpTables(backendOf(whole))];
  for (const table of ["block_headers", "block_bodies", "block_proofs", "state_roots"])
    expect(rows[table]).toEqual(expected[table]);
  for (const slot of [stoppedAt + 1, 1024, 3000, slots])
    expect(await db.getState(slot)).toEqual(await whole.getState(slot));
  expect((await db.verify()).blocks).toBe(slots + 1);
});

describe("a node whose next blocks are too old to be served", { tags: "long" }, () => {
  const slots = 3700;
  async function startPeer() {
    const chain = testChain({ slots, genesisTime: Math.floor(Date.now() / 1000) - 4 * slots });
    const peer = await startNode(chain, 0);
    await importAll(peer.db, [responseOf(chain.blocks(1, slots).map((ssz) => ({ ssz })))]);
    return { chain, peer, checkpoint: { url: (await routesOf(peer.db)).url } };
  }

  it("moves when one peer refuses them, and another only fails", async () => {
    const { chain, peer, checkpoint } = await startPeer();
    const status = await buffer(peer.db.serve.status(encodeStatusRequest(peer.db.status())));
    const failing = await startRawPeer();
    await failing.node.handle(PROTOCOL_IDS.status, async (stream) => {
      await readAll(stream);
      stream.send(status);
      await stream.close();
    });
    await failing.node.handle(PROTOCOL_IDS.blocksByRange, async (stream) => {
      await readAll(stream);
      stream.send(encodeChunk(RESPONSE_CODES.SERVER_ERROR, Buffer.from("busy")));
      await stream.close();
    });
    const node = await startNode(chain, 10, { bootnodes: [failing.address], checkpoint });
    await eventually(() => node.network.peers()[0]?.head?.slot).toBe(slots);
    await node.network.setBootnodes([failing.address, peer.address]);
    await eventually(() => node.db.status().head.slot).toBe(slots);
  });

  it("syncs and backfills once its program has moved it", async () => {
    const { chain, peer, checkpoint } = await startPeer();
    const { db, network } = await startNode(chain, 10, { bootnodes: [peer.address] });
    await eventually(() => network.status().problem?.code).toBe("CHECKPOINT_REQUIRED");
    await db.moveToCheckpoint(checkpoint);
    expect(network.status().problem).toBeUndefined();
    await eventually(() => db.status().head.slot).toBe(slots);
    await eventually(() => db.getHistory().blocks.at(-1)!.fromSlot).toBeLessThan(400);
  });
});
