import type { Database, SyncProgress, ValidatorNodes } from "../../index.js";
import { pause } from "../../shared/async/retry.js";
import { intervalMsOf } from "../../shared/clock.js";
import { SILENT_SLOTS, STALL_SLOTS } from "../../shared/constants.js";
import { listValidators, shortRoot } from "../../shared/display/names.js";
import type { Network } from "../net/network.js";
import type { NetworkProblem } from "../net/network-status.js";
import { formatCount, formatRanges } from "./format-report.js";

/** By then the slot's block has had time to arrive. */
const REPORT_INTERVAL = 2;

/** What a person should try next. The library's messages cannot name flags. */
const ADVICE: Partial<Record<NetworkProblem["code"], string>> = {
  ANOTHER_CHAIN: "check --genesis and the bootnodes",
  FINALITY_CONFLICT: "if that lasts, start with a new --datadir and, if need be, --checkpoint-url",
  UNSUPPORTED_FORK: "lean-quickstart has pq-devnet-5 on its devnet5 branch",
  CLOCK_OFF: "check that NTP sets it",
  CHECKPOINT_REQUIRED:
    "restart with --checkpoint-url URL, which keeps all data, or import a peer's export",
};

function formatProgress(progress: SyncProgress): string {
  const { phase, slot, targetSlot, blocksPerSecond, secondsLeft } = progress;
  const left = secondsLeft === undefined ? "" : `, ${formatCount(secondsLeft)} s left`;
  const doing = phase === "forward" ? "syncing" : "backfilling";
  return `${doing} from ${slot} to ${targetSlot}, ${formatCount(blocksPerSecond)} blocks/s${left}`;
}

function formatSyncStatus(db: Database, network: Network): string {
  const { problem, progress } = network.status();
  if (problem) return [problem.message, ADVICE[problem.code] ?? []].flat().join("; ");
  const status = network.syncStatus();
  const isAtWork = progress && (status === "syncing" || progress.phase === "backfill");
  if (isAtWork) return formatProgress(progress);
  const { statesDue } = db.getHistory();
  const states = statesDue ? `; computing the states of slots ${formatRanges([statesDue])}` : "";
  return (status === "idle" ? "connecting" : status) + states;
}

const CAUSES = {
  silent: "silent",
  "other-branch": "on another branch",
  ahead: "ahead of this node",
};

/** A stall is not reported before the node has caught up with its peers. */
async function formatStall(
  db: Database,
  network: Network,
  nodes: ValidatorNodes | undefined,
): Promise<string> {
  const { head, finalized } = db.status();
  const slots = db.currentSlot() - finalized.slot;
  if (slots <= STALL_SLOTS || network.syncStatus() !== "synced") return "";
  const stall = `; finality has stalled for ${formatCount(slots)} slots`;
  // The line shows no count of proposals.
  const { validators } = await db.getValidators({ nodes, windowSlots: 1 });
  const causes = Object.entries(CAUSES).map(([cause, label]) => {
    const found = validators.filter((validator) => validator.status === cause);
    return found.length > 0 ? `; ${label}: ${listValidators(found)}` : "";
  });
  const noBlocks =
    db.currentSlot() - head.slot > SILENT_SLOTS ? `; no block since slot ${head.slot}` : "";
  return stall + noBlocks + causes.join("");
}

async function formatSlot(
  db: Database,
  network: Network,
  nodes: ValidatorNodes | undefined,
): Promise<string> {
  const stall = await formatStall(db, network, nodes);
  const { head, justified, finalized } = db.status();
  const secondsToGenesis = Math.ceil(db.genesisTime - Date.now() / 1000);
  return [
    new Date().toISOString().replace(/\.\d+/, ""),
    `slot ${db.currentSlot()}`,
    `head ${head.slot} ${shortRoot(head.root)}`,
    `justified ${justified.slot}`,
    `finalized ${finalized.slot}`,
    `peers ${network.status().peers}`,
    formatSyncStatus(db, network) + stall,
    ...(secondsToGenesis > 0 ? [`genesis in ${formatCount(secondsToGenesis)} s`] : []),
  ].join("  ");
}

/** A line in each slot, until `signal` aborts. Throws the error that stops the database. */
export async function* statusLines(
  db: Database,
  network: Network,
  nodes: ValidatorNodes | undefined,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const firstMs = db.genesisTime * 1000 + REPORT_INTERVAL * intervalMsOf(db);
  for (let reported = Number.NEGATIVE_INFINITY; ; ) {
    // A timer may fire a moment early, and a clock may be set back.
    const now = Math.floor((Date.now() - firstMs) / db.slotMs);
    const next = now + 1 === reported ? now + 2 : now + 1;
    await pause(firstMs + next * db.slotMs - Date.now(), signal);
    if (signal.aborted) return;
    db.checkHealth();
    reported = next;
    yield await formatSlot(db, network, nodes);
  }
}
