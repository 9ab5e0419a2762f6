import type { Database, SyncProgress, ValidatorNodes } from "../../index.js";
import { pause } from "../../shared/async/retry.js";
import { intervalMsOf } from "../../shared/clock.js";
import { STALL_SLOTS } from "../../shared/constants.js";
import { formatRanges, shortRoot } from "../../shared/display/names.js";
import type { Network } from "../net/network.js";
import { formatCount } from "./format-report.js";

/** By then the slot's block has had time to arrive. */
const REPORT_INTERVAL = 2;

function formatProgress(progress: SyncProgress): string {
  const { phase, slot, targetSlot, blocksPerSecond, secondsLeft } = progress;
  const left = secondsLeft === undefined ? "" : `, ${formatCount(secondsLeft)} s left`;
  const doing = phase === "forward" ? "syncing" : "backfilling";
  return `${doing} from ${slot} to ${targetSlot}, ${formatCount(blocksPerSecond)} blocks/s${left}`;
}

function formatSyncStatus(db: Database, network: Network): string {
  const { progress } = network.status();
  const status = network.syncStatus();
  const isAtWork = progress && (status === "syncing" || progress.phase === "backfill");
  if (isAtWork) return formatProgress(progress);
  const { statesDue } = db.getHistory();
  const states = statesDue ? `; computing the states of slots ${formatRanges([statesDue])}` : "";
  return (status === "idle" ? "connecting" : status) + states;
}

const asClause = (sentence: string): string =>
  sentence.charAt(0).toLowerCase() + sentence.slice(1).replace(/\.$/, "");

/** What the sync is doing and, if anything is amiss, the diagnosis. */
async function formatCondition(
  db: Database,
  network: Network,
  nodes: ValidatorNodes | undefined,
): Promise<string> {
  const sync = formatSyncStatus(db, network);
  const isLate = db.currentSlot() - db.status().finalized.slot > STALL_SLOTS;
  const isStalled = isLate && network.syncStatus() === "synced";
  // A report reads blocks, which a healthy node and a sync are spared.
  if (!isStalled && !network.status().problem && db.millisecondsSinceGenesis() >= 0) return sync;
  // The line shows no count of proposals.
  const { verdict, finality, causes } = await db.getValidators({ nodes, windowSlots: 1 });
  const sentences =
    verdict === "node-problem"
      ? causes.flatMap(({ evidence, advice }) => [evidence, advice])
      : [sync, finality ?? [], causes.map(({ evidence }) => evidence)].flat();
  return sentences.map(asClause).join("; ");
}

async function formatSlot(
  db: Database,
  network: Network,
  nodes: ValidatorNodes | undefined,
): Promise<string> {
  const condition = await formatCondition(db, network, nodes);
  const { head, justified, finalized } = db.status();
  return [
    new Date().toISOString().replace(/\.\d+/, ""),
    `slot ${db.currentSlot()}`,
    `head ${head.slot} ${shortRoot(head.root)}`,
    `justified ${justified.slot}`,
    `finalized ${finalized.slot}`,
    `peers ${network.status().peers}`,
    condition,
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
