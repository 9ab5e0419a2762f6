import type { Database, SyncProgress } from "../../index.js";
import { INTERVAL_MS, SLOT_MS } from "../../shared/constants.js";
import { pause } from "../../shared/retry.js";
import type { Network } from "../net/network.js";
import type { NetworkProblem } from "../net/network-status.js";
import { formatCount } from "./format-report.js";

/** By then the slot's block has had time to arrive. */
const REPORT_INTERVAL = 2;

/** What a person should try next. The library's messages cannot name flags. */
const ADVICE: Partial<Record<NetworkProblem["code"], string>> = {
  ANOTHER_CHAIN: "check --genesis and the bootnodes",
  FINALITY_CONFLICT: "if that lasts, start with a new --datadir and, if need be, --checkpoint-url",
  UNSUPPORTED_FORK: "lean-quickstart has pq-devnet-5 on its devnet5 branch",
  CLOCK_OFF: "check that NTP sets it",
  CHECKPOINT_REQUIRED: "start with a new --datadir and --checkpoint-url",
};

function formatProgress(progress: SyncProgress): string {
  const { phase, slot, targetSlot, blocksPerSecond, secondsLeft } = progress;
  const left = secondsLeft === undefined ? "" : `, ${formatCount(secondsLeft)} s left`;
  const doing = phase === "forward" ? "syncing" : "backfilling";
  return `${doing} from ${slot} to ${targetSlot}, ${formatCount(blocksPerSecond)} blocks/s${left}`;
}

function formatSyncStatus(network: Network): string {
  const { problem, progress } = network.status();
  if (problem) return [problem.message, ADVICE[problem.code] ?? []].flat().join("; ");
  const status = network.syncStatus();
  const isAtWork = progress && (status === "syncing" || progress.phase === "backfill");
  if (isAtWork) return formatProgress(progress);
  return status === "idle" ? "connecting" : status;
}

function formatSlot(db: Database, network: Network): string {
  const { head, finalized } = db.status();
  const secondsToGenesis = Math.ceil(db.genesisTime - Date.now() / 1000);
  return [
    `slot ${db.currentSlot()}`,
    `head ${head.slot} ${head.root.slice(0, 10)}`,
    `finalized ${finalized.slot}`,
    `peers ${network.status().peers}`,
    formatSyncStatus(network),
    ...(secondsToGenesis > 0 ? [`genesis in ${formatCount(secondsToGenesis)} s`] : []),
  ].join("  ");
}

/** A line in each slot, until `signal` aborts. Throws the error that stops the database. */
export async function* statusLines(
  db: Database,
  network: Network,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const firstMs = db.genesisTime * 1000 + REPORT_INTERVAL * INTERVAL_MS;
  for (let reported = Number.NEGATIVE_INFINITY; ; ) {
    // A timer may fire a moment early, and a clock may be set back.
    const now = Math.floor((Date.now() - firstMs) / SLOT_MS);
    const next = now + 1 === reported ? now + 2 : now + 1;
    await pause(firstMs + next * SLOT_MS - Date.now(), signal);
    if (signal.aborted) return;
    db.checkHealth();
    reported = next;
    yield formatSlot(db, network);
  }
}
