import { Hono } from "hono";
import type { Database } from "../../index.js";
import { intervalMsOf } from "../../shared/clock.js";
import {
  FORK_DIGEST,
  HISTORICAL_ROOTS_LIMIT,
  INTERVALS_PER_SLOT,
  MAX_LAG_SLOTS,
} from "../../shared/constants.js";
import { PACKAGE } from "../../shared/installation.js";
import { METRICS_CONTENT_TYPE, MetricRegistry } from "../../shared/telemetry.js";
import type { HttpNetwork, HttpOptions } from "./options.js";

type SyncStatus = ReturnType<HttpNetwork["syncStatus"]>;

const SYNC_STATUSES: readonly SyncStatus[] = ["idle", "syncing", "synced"];

/** The routes that tell of the node, as opposed to its chain. */
export function createNodeRoutes(db: Database, { network }: HttpOptions): Hono {
  const syncStatus = (): SyncStatus => network?.syncStatus() ?? "idle";
  const metrics = new MetricRegistry();
  metrics.gauge(
    "lean_node_sync_status",
    "1 for the status that the node is in",
    () => SYNC_STATUSES.map((status) => [[status], Number(status === syncStatus())]),
    "status",
  );
  const distance = (): number => Math.max(0, db.currentSlot() - db.status().head.slot);
  const isBehind = (): boolean =>
    syncStatus() === "syncing" || (network !== undefined && distance() > MAX_LAG_SLOTS);
  return new Hono()
    .get("/lean/v0/ready", (c) => {
      db.checkHealth();
      const hasPeer = syncStatus() !== "idle";
      if (hasPeer && !isBehind()) return c.json({ status: "ready" });
      const message = hasPeer
        ? `the head is ${distance()} slots behind the clock${syncStatus() === "syncing" ? ", and a peer is ahead" : ""}`
        : "there is no peer to follow";
      return c.json({ error: { code: "NOT_READY", message } }, 503);
    })
    .get("/lean/v0/node/syncing", (c) => {
      const { head, finalized } = db.status();
      return c.json({
        is_syncing: isBehind(),
        head_slot: head.slot,
        sync_distance: distance(),
        finalized_slot: finalized.slot,
      });
    })
    .get("/lean/v0/node/identity", (c) =>
      c.json({ version: `${PACKAGE.name}/v${PACKAGE.version}`, peer_id: network?.peerId ?? null }),
    )
    .get("/lean/v0/node/peers", (c) =>
      c.json({
        peers: (network?.peers?.() ?? []).map(({ lastFault, ...peer }) => ({
          ...peer,
          last_fault: lastFault,
        })),
      }),
    )
    .get("/lean/v0/genesis", (c) =>
      c.json({ genesis_time: db.genesisTime, validator_count: db.validatorCount }),
    )
    .get("/lean/v0/config/spec", (c) =>
      c.json({
        MILLISECONDS_PER_SLOT: db.slotMs,
        INTERVALS_PER_SLOT,
        MILLISECONDS_PER_INTERVAL: intervalMsOf(db),
        HISTORICAL_ROOTS_LIMIT,
        FORK_DIGEST,
      }),
    )
    .get("/metrics", async (c) => {
      const parts = [db.metrics(), metrics.render(), network?.metrics()];
      const text = (await Promise.all(parts)).join("");
      return c.body(text, 200, { "Content-Type": METRICS_CONTENT_TYPE });
    });
}
