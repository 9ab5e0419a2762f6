import { LRUCache } from "lru-cache";
import type { BlockRef, Database, Root } from "../../index.js";
import { INTERVAL_MS, SLOT_MS } from "../../shared/constants.js";

const SAMPLES = 3;

/** Compares the clock with the times at which blocks arrive. Anyone can gossip, so a block counts once a Status names it. */
export class ClockCheck {
  /** For people, while the clock seems to be off. */
  problem: string | undefined;
  readonly #db: Database;
  /** How long after its slot began each block arrived. */
  readonly #delaysMs = new LRUCache<Root, number>({ max: 256 });
  #samplesMs: number[] = [];
  #lastSlot = 0;

  constructor(db: Database) {
    this.#db = db;
  }

  arrived({ root, slot }: BlockRef): void {
    if (!this.#delaysMs.has(root))
      this.#delaysMs.set(root, this.#db.millisecondsSinceGenesis() - slot * SLOT_MS);
  }

  reported({ root, slot }: BlockRef): void {
    const delayMs = this.#delaysMs.get(root);
    if (delayMs === undefined || slot <= this.#lastSlot) return;
    this.#lastSlot = slot;
    this.#samplesMs = [...this.#samplesMs.slice(1 - SAMPLES), delayMs];
    const [least, most] = [Math.min(...this.#samplesMs), Math.max(...this.#samplesMs)];
    // Old blocks that are sent together say nothing of the clock.
    const isSteady = this.#samplesMs.length === SAMPLES && most - least < SLOT_MS;
    const [offMs, side] = least > 0 ? [least, "after"] : [-most, "before"];
    const cause = least > 0 ? "is fast, or the network is slow" : "is slow";
    const problem = `blocks arrive ${(offMs / 1000).toFixed(1)} s ${side} their slots begin: this machine's clock ${cause}`;
    if (!this.problem && isSteady && offMs > INTERVAL_MS) this.#db.logger.warn(problem);
    this.problem = isSteady && offMs > INTERVAL_MS ? problem : undefined;
  }
}
