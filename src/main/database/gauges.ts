import type { Engine } from "./create-engine.js";
import type { Database } from "./database.js";

/** The metrics that are read from the engine at each scrape. */
export function registerGauges(db: Database, { metrics, pools, slabs }: Engine): void {
  const slotGauges = [
    ["head", "head"],
    ["safe_target", "safeTarget"],
    ["latest_justified", "justified"],
    ["latest_finalized", "finalized"],
    ["justified", "justified"],
    ["finalized", "finalized"],
  ] as const;
  for (const [name, pointer] of slotGauges) {
    const help = `Slot of the ${name.replace("_", " ")} block`;
    metrics.gauge(`lean_${name}_slot`, help, () => db.status()[pointer].slot);
  }
  metrics.gauge("lean_current_slot", "Slot by the clock", () => db.currentSlot());
  metrics.gauge("lean_gossip_signatures", "Pooled raw signatures", () => pools.sizes.signatures);
  metrics.gauge(
    "lean_latest_new_aggregated_payloads",
    "Pooled pending aggregates",
    () => pools.sizes.pending,
  );
  metrics.gauge(
    "lean_latest_known_aggregated_payloads",
    "Pooled known aggregates",
    () => pools.sizes.known,
  );
  metrics.gauge(
    "verity_module_lag_slots",
    "Slots from each module's cursor to the durable head",
    () => db.modules.list().map(({ name, lagSlots }) => [[name], lagSlots]),
    "module",
  );
  metrics.gauge("verity_slabs_in_use", "Slabs that imports hold", () => slabs.inUse);
  metrics.gauge(
    "verity_table_size_bytes",
    "Estimated size of each table",
    async () => Object.entries(await db.tableSizes()).map(([name, bytes]) => [[name], bytes]),
    "table",
  );
}
