import { LRUCache } from "lru-cache";
import type { BlockRef, Database, Root } from "../../index.js";
import { intervalMsOf } from "../../shared/clock.js";

const SAMPLES = 3;
/** The warning is dropped if no block has confirmed it for this long. */
const LASTS_SLOTS = 16;

/** Compares the clock with the times at which blocks arrive. Anyone can gossip, so a block counts once a Status names it. */
export class ClockCheck {
  readonly #db: Database;
  /** How long after its slot began each block arrived. `NaN` once it has been counted. */
  readonly #delaysMs = new LRUCache<Root, number>({ max: 256 });
  #samplesMs: number[] = [];
  #sampledAtMs = 0;

  constructor(db: Database) {
    this.#db = db;
  }

  /** For people, while the clock seems to be off. */
  get problem(): string | undefined {
    const least = Math.min(...this.#samplesMs);
    const most = Math.max(...this.#samplesMs);
    // Old blocks that are sent together say nothing of the clock.
    const isSteady = this.#samplesMs.length === SAMPLES && most - least < this.#db.slotMs;
    const offMs = Math.max(least, -most);
    const isStale = performance.now() - this.#sampledAtMs > LASTS_SLOTS * this.#db.slotMs;
    if (!isSteady || offMs <= intervalMsOf(this.#db) || isStale) return undefined;
    const [side, cause] =
      least > 0 ? ["after", "fast, or the proposers are late"] : ["before", "slow"];
    return `blocks arrive ${(offMs / 1000).toFixed(1)} s ${side} their slots begin: this machine's clock is ${cause}`;
  }

  arrived({ root, slot }: BlockRef): void {
    const delayMs = this.#db.millisecondsSinceGenesis() - slot * this.#db.slotMs;
    if (!this.#delaysMs.has(root)) this.#delaysMs.set(root, delayMs);
  }

  /** Counts only stored blocks, or, for one too early to store, a listed peer's report of it. */
  async reported(root: Root, isListed: boolean): Promise<void> {
    const isStored = this.#delaysMs.has(root) && (await this.#db.getHeader(root));
    const delayMs = this.#delaysMs.get(root) ?? Number.NaN;
    const known = this.problem;
    if (Number.isNaN(delayMs) || !(isStored || (isListed && delayMs < 0))) return;
    this.#delaysMs.set(root, Number.NaN);
    this.#samplesMs = [...this.#samplesMs.slice(1 - SAMPLES), delayMs];
    this.#sampledAtMs = performance.now();
    if (!known && this.problem) this.#db.logger.warn(this.problem);
  }
}
