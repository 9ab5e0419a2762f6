import { InFlight } from "../../../../shared/async/in-flight.js";
import { type Deferred, deferred } from "../../../../shared/async/promises.js";
import type { VerityError } from "../../../../shared/errors.js";
import type { StoredHistory } from "./stored-history.js";

/** What is still to come below the checkpoint, for consumers that would rather wait than go without. */
export class HistoryOutlook {
  /** Why the states that are due will not come. */
  statesFailure: VerityError | undefined;
  readonly #history: StoredHistory;
  readonly #closing: AbortSignal;
  readonly #backfills = new InFlight("expected backfills");
  #changed: Deferred<void> = deferred();

  constructor(history: StoredHistory, closing: AbortSignal) {
    this.#history = history;
    this.#closing = closing;
  }

  /** Resolves at the next change of what is held, or of what is to come. */
  get changed(): Promise<void> {
    return this.#changed.promise;
  }

  /** Whether the block of this slot, which no commit has yet, is likely to come. */
  expectsBlockAt(slot: number): boolean {
    const history = this.#history;
    const isWanted = this.#backfills.count > 0 && history.wantedRootAt(slot) !== undefined;
    return isWanted || history.hasBody(slot);
  }

  expectBackfill(): () => void {
    const release = this.#backfills.acquire();
    return () => {
      // What a close has cut short goes on after the next open.
      if (this.#closing.aborted) return;
      release();
      this.notify();
    };
  }

  notify(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }
}
