import { Hono } from "hono";
import { Gauge, Registry } from "prom-client";
import type { Database } from "../../index.js";
import { HISTORICAL_ROOTS_LIMIT, INTERVAL_MS, INTERVALS_PER_SLOT } from "../../shared/constants.js";
import { FORK_DIGEST } from "../../shared/fork-digest.js";
import type { PeerInfo } from "../../shared/net/peer-info.js";
import { PACKAGE } from "../../shared/package.js";
import type { HttpNetwork, HttpOptions } from "./options.js";

type SyncStatus = ReturnType<HttpNetwork["syncStatus"]>;

const SYNC_STATUSES: readonly SyncStatus[] = ["idle", "syncing", "synced"];

/** The lag at which a node stops its duties. */
const MAX_LAG_SLOTS = 4;

const SPEC = {
  MILLISECONDS_PER_SLOT: INTERVALS_PER_SLOT * INTERVAL_MS,
  INTERVALS_PER_SLOT,
  MILLISECONDS_PER_INTERVAL: INTERVAL_MS,
  HISTORICAL_ROOTS_LIMIT,
  FORK_DIGEST,
};

function syncStatusMetric(current: SyncStatus): Promise<string> {
  const registry = new Registry();
  const gauge = new Gauge({
    name: "lean_node_sync_status",
    help: "1 for the status that the node is in",
    labelNames: ["status"],
    registers: [registry],
  });
  for (const status of SYNC_STATUSES) gauge.set({ status }, Number(status === current));
  return registry.metrics();
}

/** The routes that tell of the node, as opposed to its chain. */
export function createNodeRoutes(db: Database, { network }: HttpOptions): Hono {
  const syncStatus = (): SyncStatus => network?.syncStatus() ?? "idle";
  const peers = (): PeerInfo[] => network?.peers?.() ?? [];

  /** A node that lags the clock is behind, unless its peers show that the chain has got no further. */
  function isBehind(): boolean {
    const { slot } = db.status().head;
    if (syncStatus() === "syncing") return true;
    if (!network || db.currentSlot() - slot <= MAX_LAG_SLOTS) return false;
    const isLevel = ({ head }: PeerInfo): boolean =>
      head !== null && head.slot >= slot - MAX_LAG_SLOTS && head.slot > 0;
    return syncStatus() === "idle" || (network.peers !== undefined && !peers().some(isLevel));
  }

  return new Hono()
    .get("/lean/v0/node/syncing", (c) => {
      const { head, finalized } = db.status();
      return c.json({
        is_syncing: isBehind(),
        head_slot: head.slot,
        sync_distance: Math.max(0, db.currentSlot() - head.slot),
        finalized_slot: finalized.slot,
      });
    })
    .get("/lean/v0/node/identity", (c) =>
      c.json({ version: `${PACKAGE.name}/v${PACKAGE.version}`, peer_id: network?.peerId ?? null }),
    )
    .get("/lean/v0/node/peers", (c) =>
      c.json({
        peers: peers().map(({ lastFault, ...peer }) => ({ ...peer, last_fault: lastFault })),
      }),
    )
    .get("/lean/v0/genesis", (c) =>
      c.json({ genesis_time: db.genesisTime, validator_count: db.validatorCount }),
    )
    .get("/lean/v0/config/spec", (c) => c.json(SPEC))
    .get("/metrics", async (c) => {
      const parts = [db.metrics(), syncStatusMetric(syncStatus()), network?.metrics()];
      const text = (await Promise.all(parts)).join("");
      return c.body(text, 200, { "Content-Type": Registry.PROMETHEUS_CONTENT_TYPE });
    });
}
