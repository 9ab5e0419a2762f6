import type { Pass } from "./pass.js";
import type { SyncContext } from "./sync-context.js";
import type { SyncProgress } from "./types.js";

const REPORT_MS = 1000;
const WINDOW_MS = 10_000;

/** Tells `onStatus` where a sync stands, how fast it goes and how long is left. */
export class ProgressMeter {
  readonly #sync: SyncContext;
  #phase: SyncProgress["phase"] = "forward";
  /** The samples of this phase, oldest first. */
  #samples: { readonly atMs: number; readonly slot: number; readonly blocks: number }[] = [];

  constructor(sync: SyncContext) {
    this.#sync = sync;
  }

  /** During a pass it reports once a second. Without one, the sync has ended. */
  report(pass?: Pass): void {
    const { options, deps, stored } = this.#sync;
    const [phase, atMs] = [pass?.phase ?? this.#phase, performance.now()];
    const samples = this.#samples.filter(
      (it) => phase === this.#phase && atMs - it.atMs <= WINDOW_MS,
    );
    const last = samples.at(-1);
    if (!options.onStatus || (pass && last && atMs - last.atMs < REPORT_MS)) return;
    const { head, servedFromSlot } = deps.committed.latest.status;
    const heads = this.#sync.due.map((peer) => Math.min(peer.head.slot, deps.clock.slot() + 1));
    const lowestWanted = Math.min(servedFromSlot, deps.proofs.floor > 1 ? deps.proofs.floor : 0);
    const slot = phase === "forward" ? head.slot : servedFromSlot;
    const targetSlot = phase === "forward" ? Math.max(slot, ...heads) : lowestWanted;
    const now = { atMs, slot, blocks: stored.imported + stored.backfilled };
    const [then = now] = samples;
    [this.#phase, this.#samples] = [phase, [...samples, now]];
    const perSecond = (count: number): number =>
      count && (1000 * Math.abs(count)) / (atMs - then.atMs);
    const [slotsLeft, pace] = [Math.abs(targetSlot - slot), perSecond(slot - then.slot)];
    const inUse = [
      pass?.batches.filter(({ state }) => state !== "queued"),
      pass?.importer.pending.values(),
    ];
    deps.events.notify("status", options.onStatus, {
      phase,
      slot,
      targetSlot,
      blocksPerSecond: perSecond(now.blocks - then.blocks),
      secondsLeft: slotsLeft && (pace > 0 ? slotsLeft / pace : undefined),
      peersInUse: new Set(inUse.flatMap((list = []) => [...list].map(({ peer }) => peer))).size,
    });
  }
}
