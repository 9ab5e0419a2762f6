import type { CommitEvents, EventOf } from "../../events.js";
import { noCounts } from "../../metrics.js";
import { WriteBatch } from "../../store/tables.js";
import type { SlotRun } from "../history/slot-runs.js";

/** A tombstone frees nothing until compaction meets it; this many slots are about 200 MB. */
const SLOTS_PER_COMPACTION = 1024;

/** The changes since the last group was sealed. */
export class OpenGroup {
  readonly batch = new WriteBatch();
  readonly events: EventOf<CommitEvents>[] = [];
  readonly counts = noCounts();
  needsSync = false;
  stateBytes = 0;
  needsCompaction = false;
  changesHistory = false;
  #pruned: SlotRun | undefined;

  /** The cutoff rises with every block, so its steps are joined into one tombstone. */
  prune({ from, to }: SlotRun): void {
    const earlier = this.#pruned ?? { from, to };
    this.#pruned = { from: Math.min(earlier.from, from), to: Math.max(earlier.to, to) };
    const lastBoundary = to - (to % SLOTS_PER_COMPACTION);
    this.needsCompaction ||= from < lastBoundary;
  }

  /** A tombstone covers the proofs that are put before it, so backfilled ones must come after. */
  putTombstone(): void {
    if (this.#pruned) this.batch.deleteProofs(this.#pruned.from, this.#pruned.to);
    this.#pruned = undefined;
  }
}
