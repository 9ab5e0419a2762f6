import { types } from "node:util";
import { storeError } from "./host-error.js";
import { checkKey, checkListing, checkValue, entryBytes } from "./limits.js";
import type { KeyPage, LocalStore } from "./types.js";

export interface CommittedState {
  get(key: string): Uint8Array | undefined;
  listKeys(prefix: string, page: KeyPage): string[];
}

/** The new value of each key; `undefined` deletes it. */
export type Changes = Map<string, Uint8Array | undefined>;

function sortedAsUtf8(keys: Iterable<string>, after: string): string[] {
  const start = Buffer.from(after);
  return Array.from(keys, (key) => Buffer.from(key))
    .filter((key) => key.compare(start) > 0)
    .sort(Buffer.compare)
    .map(String);
}

/** Buffers transactions in memory, so that killing a module never leaves one open in LMDB. */
export class WriteBuffer {
  /** Roughly what the writes so far weigh, with the values that they replaced. */
  weightBytes = 0;
  readonly #succeeded: Changes = new Map();
  #running: Changes = new Map();
  #replaced: Changes | undefined;
  readonly #committed: CommittedState;
  #usedBytes: number;
  readonly #maxStateBytes: number;

  constructor(committed: CommittedState, usedBytes: number, maxStateBytes: number) {
    this.#committed = committed;
    this.#usedBytes = usedBytes;
    this.#maxStateBytes = maxStateBytes;
  }

  /** Keeps the writes of `work` unless it throws or returns an error. `replaced` gets the old values. */
  async transact<T>(work: (store: LocalStore) => T | Promise<T>, replaced?: Changes): Promise<T> {
    this.#replaced = replaced;
    const usedBefore = this.#usedBytes;
    try {
      const result = await work(this.#handleFor(this.#running));
      if (types.isNativeError(result)) throw result;
      for (const [key, value] of this.#running) this.#succeeded.set(key, value);
      return result;
    } catch (error) {
      this.#usedBytes = usedBefore;
      throw error;
    } finally {
      this.#running = new Map();
    }
  }

  /** The writes of the transactions that succeeded. */
  get changes(): Changes {
    return this.#succeeded;
  }

  #handleFor(writes: Changes): LocalStore {
    const requireRunning = (): void => {
      if (writes === this.#running) return;
      throw storeError("transactionEnded", "the store was used after its transaction had ended");
    };
    return {
      get: (key) => {
        requireRunning();
        checkKey(key);
        const value = this.#read(key);
        return value && new Uint8Array(value);
      },
      set: (key, value) => {
        requireRunning();
        checkKey(key);
        checkValue(key, value);
        this.#write(key, new Uint8Array(value));
      },
      delete: (key) => {
        requireRunning();
        checkKey(key);
        this.#write(key, undefined);
      },
      listKeys: (prefix = "", page = {}) => {
        requireRunning();
        checkListing(prefix, page);
        return this.#listKeys(prefix, page);
      },
    };
  }

  #read(key: string): Uint8Array | undefined {
    if (this.#running.has(key)) return this.#running.get(key);
    return this.#succeeded.has(key) ? this.#succeeded.get(key) : this.#committed.get(key);
  }

  #write(key: string, value: Uint8Array | undefined): void {
    const previous = this.#read(key);
    if (previous === undefined && value === undefined) return;
    const neededBytes = this.#usedBytes - entryBytes(key, previous) + entryBytes(key, value);
    // Only growth is refused, so that a store over a lowered quota can shrink.
    if (neededBytes > this.#maxStateBytes && neededBytes > this.#usedBytes) {
      const maxStateBytes = this.#maxStateBytes;
      const need = `setting ${JSON.stringify(key)} needs ${neededBytes} of ${maxStateBytes} bytes`;
      throw storeError("quotaExceeded", `state quota exceeded: ${need}`, {
        neededBytes,
        maxStateBytes,
      });
    }
    if (this.#replaced && !this.#replaced.has(key)) this.#replaced.set(key, previous);
    // A key that comes and goes needs no undoing, and such keys would add up past any quota.
    if (value === undefined && this.#replaced?.get(key) === undefined) this.#replaced?.delete(key);
    this.weightBytes += key.length + (previous?.length ?? 0) + (value?.length ?? 0);
    this.#running.set(key, value);
    this.#usedBytes = neededBytes;
  }

  #listKeys(prefix: string, { after = "", limit = Number.POSITIVE_INFINITY }: KeyPage): string[] {
    const pending: Changes = new Map();
    for (const changes of [this.#succeeded, this.#running]) {
      for (const [key, value] of changes) if (key.startsWith(prefix)) pending.set(key, value);
    }
    // Enough committed keys to fill the page, even if every pending write deletes one of them.
    const keys = new Set(this.#committed.listKeys(prefix, { after, limit: limit + pending.size }));
    let inOrder = true;
    for (const [key, value] of pending) {
      if (value === undefined) keys.delete(key);
      else if (!keys.has(key)) {
        keys.add(key);
        inOrder = false;
      }
    }
    return (inOrder ? [...keys] : sortedAsUtf8(keys, after)).slice(0, limit);
  }
}
