import type { SyncProgress } from "./sync-result.js";

const REPORT_MS = 1000;
const WINDOW_MS = 10_000;

export type Position = Omit<SyncProgress, "blocksPerSecond" | "secondsLeft">;

interface Sample extends Position {
  readonly atMs: number;
  readonly blocks: number;
}

/** Turns positions into a rate and the time left. */
export class ProgressMeter {
  /** Those of one phase, oldest first. */
  #samples: Sample[] = [];

  isDue(phase: Position["phase"], nowMs: number): boolean {
    const last = this.#samples.at(-1);
    return !last || last.phase !== phase || nowMs - last.atMs >= REPORT_MS;
  }

  /** `blocks` counts all that the sync has stored. */
  measure(position: Position, blocks: number, nowMs: number): SyncProgress {
    const now = { ...position, blocks, atMs: nowMs };
    const recent = this.#samples.filter(
      ({ phase, atMs }) => phase === now.phase && nowMs - atMs <= WINDOW_MS,
    );
    this.#samples = [...recent, now];
    const [then = now] = recent;
    const perSecond = (count: number): number => count && (1000 * count) / (nowMs - then.atMs);
    const slotsLeft = Math.abs(now.targetSlot - now.slot);
    const pace = perSecond(Math.abs(now.slot - then.slot));
    return {
      ...position,
      blocksPerSecond: perSecond(blocks - then.blocks),
      secondsLeft: slotsLeft && (pace > 0 ? slotsLeft / pace : undefined),
    };
  }
}
