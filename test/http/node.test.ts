import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { generateChain } from "../../src/testing.js";
import { importAll, open } from "../support/engine.js";
import { projectRoot } from "../support/files.js";
import { routesOf } from "./support.js";

const chain = generateChain({ slots: 20, validators: 4, proofBytes: 50, missedSlotRate: 0.2 });
const blocks = [...chain.blocks()];
const headSlot = blocks.at(-1)!.slot;
const read = (path: string) => readFileSync(join(projectRoot, path), "utf8");
const { version } = JSON.parse(read("package.json"));

async function imported() {
  const { genesis } = chain;
  const db = await open({ genesis, clock: () => (genesis.genesisTime + 30 * 4) * 1000 });
  await importAll(db, chain.response());
  return db;
}

test("the node's routes tell of its chain and its network", async () => {
  const db = await imported();
  const network = {
    peerId: "16Uiu2",
    syncStatus: () => "syncing" as const,
    metrics: async () => "lean_connected_peers 3\n",
  };
  const [joined, alone] = [await routesOf(db, { network }), await routesOf(db)];
  expect(await joined.json("node/syncing")).toEqual({
    is_syncing: true,
    head_slot: headSlot,
    sync_distance: 30 - headSlot,
    finalized_slot: db.status().finalized.slot,
  });
  expect(await joined.json("node/identity")).toEqual({
    version: `verity-db/v${version}`,
    peer_id: "16Uiu2",
  });
  expect(await joined.metrics()).toMatch(
    /\nlean_node_sync_status{status="syncing"} 1\n.*\nlean_connected_peers 3\n$/,
  );
  expect((await alone.json("node/syncing")).is_syncing).toBe(false);
  for (const [lag, isSyncing] of [
    [4, false],
    [5, true],
  ] as const) {
    const level = { ...network, syncStatus: () => "synced" as const };
    const routes = await routesOf({ ...db, currentSlot: () => headSlot + lag }, { network: level });
    expect((await routes.json("node/syncing")).is_syncing).toBe(isSyncing);
  }
  expect((await alone.json("node/identity")).peer_id).toBeNull();
  expect(await alone.metrics()).toContain('lean_node_sync_status{status="idle"} 1\n');
  expect(await alone.json("genesis")).toEqual({ genesis_time: db.genesisTime, validator_count: 4 });
  expect(await alone.json("config/spec")).toEqual({
    MILLISECONDS_PER_SLOT: 4000,
    INTERVALS_PER_SLOT: 5,
    MILLISECONDS_PER_INTERVAL: 800,
    HISTORICAL_ROOTS_LIMIT: 262_144,
    FORK_DIGEST: "12345678",
  });
});

test("the metrics count an import, in the buckets of the shared dashboards", async () => {
  const db = await imported();
  const metrics = await db.metrics();
  const bodies = await Promise.all(
    blocks.map(async ({ root }) => (await db.getBlock(root))!.body!),
  );
  for (const line of [
    `lean_node_info{name="verity-db",version="${version}"} 1`,
    `lean_finalized_slot ${db.status().finalized.slot}`,
    `lean_state_transition_slots_processed_total ${headSlot}`,
    `lean_state_transition_attestations_processed_total ${bodies.flatMap((body) => body.attestations).length}`,
    'lean_finalizations_total{result="error"} 0',
    `verity_imported_blocks_total ${blocks.length}`,
  ])
    expect(metrics).toContain(`\n${line}\n`);
  expect(metrics).toMatch(/^lean_finalizations_total{result="success"} [1-9]/m);
  const bucketsOf = (name: string) =>
    [...metrics.matchAll(new RegExp(`^lean_${name}_bucket{le="([\\d.]+)"`, "gm"))]
      .map(([, le]) => le)
      .join(" ");
  expect(bucketsOf("state_transition_time_seconds")).toBe("0.25 0.5 0.75 1 1.25 1.5 2 2.5 3 4");
  expect(bucketsOf("fork_choice_block_processing_time_seconds")).toBe(
    "0.005 0.01 0.025 0.05 0.1 1 1.25 1.5 2 4",
  );
});

test("the metrics are those that the manual lists", async () => {
  const metrics = await (await routesOf(await imported())).metrics();
  const rows = read("docs/http.md")
    .split("\n")
    .filter((line) => line.startsWith("|"));
  const listed = [...rows.join().matchAll(/`((?:lean|verity)_\w+)/g)].map(([, name]) => name);
  const served = [...metrics.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  expect(new Set(served)).toEqual(new Set(listed));
});
