/** The slots from `from` up to, but not including, `to`. */
export interface SlotRun {
  readonly from: number;
  readonly to: number;
}

/** A set of slots, as ascending runs that neither overlap nor touch. */
export class SlotRuns {
  #runs: SlotRun[];
  /** A copy has the same array, so the next change must work on a new one. */
  #isShared = false;

  constructor(runs: SlotRun[] = []) {
    this.#runs = runs;
  }

  get runs(): readonly SlotRun[] {
    return this.#runs;
  }

  /** The run that holds `slot`. */
  runAt(slot: number): SlotRun | undefined {
    const run = this.#runs[this.#countEndingBy(slot)];
    return run && run.from <= slot ? run : undefined;
  }

  has(slot: number): boolean {
    return this.runAt(slot) !== undefined;
  }

  add({ from, to }: SlotRun): void {
    const first = this.#countEndingBy(from - 1);
    const joined = { from, to };
    let end = first;
    for (let run = this.#runs[end]; run && run.from <= to; run = this.#runs[++end]) {
      joined.from = Math.min(joined.from, run.from);
      joined.to = Math.max(joined.to, run.to);
    }
    this.#writable().splice(first, end - first, joined);
  }

  removeBelow(slot: number): void {
    const cut = this.runAt(slot);
    const runs = this.#writable();
    runs.splice(0, this.#countEndingBy(slot));
    if (cut) runs[0] = { from: slot, to: cut.to };
  }

  /** Later changes to either set do not show in the other. */
  copy(): SlotRuns {
    const copy = new SlotRuns(this.#runs);
    this.#isShared = copy.#isShared = true;
    return copy;
  }

  /** How many runs lie wholly below `slot`. */
  #countEndingBy(slot: number): number {
    let low = 0;
    for (let high = this.#runs.length; low < high; ) {
      const middle = (low + high) >> 1;
      if ((this.#runs[middle]?.to ?? 0) <= slot) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #writable(): SlotRun[] {
    if (this.#isShared) this.#runs = [...this.#runs];
    this.#isShared = false;
    return this.#runs;
  }
}
