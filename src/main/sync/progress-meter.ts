import { firstKeptSlot } from "../chain/history/retention.js";
import type { Pass } from "./pass.js";
import type { SyncContext } from "./sync-context.js";

const REPORT_MS = 1000;
const WINDOW_MS = 10_000;

/** Returns what tells `onStatus` where a sync stands: once a second in a pass, and without one at the end. */
export function progressMeter(sync: SyncContext): (pass?: Pass) => void {
  const { options, deps, stored } = sync;
  /** Oldest first. */
  let samples: { phase: Pass["phase"]; atMs: number; slot: number; blocks: number }[] = [];
  return (pass) => {
    const [last, atMs] = [samples.at(-1), performance.now()];
    const phase = pass?.phase ?? last?.phase ?? "forward";
    if (!options.onStatus || (pass && last?.phase === phase && atMs - last.atMs < REPORT_MS))
      return;
    const { head, servedFromSlot, keepProofs } = deps.committed.latest.status;
    const heads = sync.due.map((peer) => Math.min(peer.head.slot, deps.clock.slot() + 1));
    const lowestWanted = Math.min(servedFromSlot, firstKeptSlot(head, keepProofs));
    const slot = phase === "forward" ? head.slot : servedFromSlot;
    const targetSlot = phase === "forward" ? Math.max(slot, ...heads) : lowestWanted;
    const now = { phase, atMs, slot, blocks: stored.imported + stored.backfilled };
    samples = [...samples, now].filter((it) => it.phase === phase && atMs - it.atMs <= WINDOW_MS);
    const [then = now] = samples;
    const rateOf = (count: number): number => count && (1000 * count) / (atMs - then.atMs);
    const [slotsLeft, pace] = [Math.abs(targetSlot - slot), rateOf(Math.abs(slot - then.slot))];
    const inUse = pass ? [...pass.batches, ...pass.importer.pending.values()] : [];
    deps.events.notify("status", options.onStatus, {
      phase,
      slot,
      targetSlot,
      blocksPerSecond: rateOf(now.blocks - then.blocks),
      secondsLeft: slotsLeft && (pace > 0 ? slotsLeft / pace : undefined),
      peersInUse: new Set(inUse.flatMap(({ peer }) => peer ?? [])).size,
    });
  };
}
