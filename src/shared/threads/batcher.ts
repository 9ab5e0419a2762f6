/**
 * Sends items to another thread in batches, since waking a thread costs more than most items do.
 * An item after a quiet spell goes at once, and those that follow it share a batch every `intervalMs`.
 */
export class Batcher<Item> {
  readonly #intervalMs: number;
  readonly #send: (items: Item[]) => void;
  readonly #items: Item[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(intervalMs: number, send: (items: Item[]) => void) {
    this.#intervalMs = intervalMs;
    this.#send = send;
  }

  /** An urgent item goes at once, behind those that were waiting. The caller bounds how many there are. */
  add(item: Item, isUrgent = false): void {
    this.#items.push(item);
    if (isUrgent || !this.#timer) this.#flush();
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#items.length === 0) return;
    this.#timer = setTimeout(() => this.#flush(), this.#intervalMs).unref();
    this.#send(this.#items.splice(0));
  }
}
