const STARTED_NS = 0;
const INDEX = 1;
const STOPPED = -1n;

/** Shows the main thread which call of a batch is running and since when, without a message. */
export class CallClock {
  readonly #cells: BigInt64Array;

  constructor(readonly memory = new SharedArrayBuffer(2 * BigInt64Array.BYTES_PER_ELEMENT)) {
    this.#cells = new BigInt64Array(memory);
  }

  start(index: number): void {
    Atomics.store(this.#cells, STARTED_NS, process.hrtime.bigint());
    Atomics.store(this.#cells, INDEX, BigInt(index));
  }

  /** Without this, a busy main thread would take an unread answer for a time-out. */
  stop(): void {
    Atomics.store(this.#cells, STARTED_NS, STOPPED);
  }

  get index(): number {
    return Number(Atomics.load(this.#cells, INDEX));
  }

  get elapsedMs(): number {
    const startedNs = Atomics.load(this.#cells, STARTED_NS);
    return startedNs === STOPPED ? 0 : Number(process.hrtime.bigint() - startedNs) / 1e6;
  }
}
