import { receiveMessageOnPort } from "node:worker_threads";
import { LRUCache } from "lru-cache";
import { MIB } from "../../shared/constants.js";
import { present } from "../../shared/errors.js";
import { storeError } from "../../shared/module-store/host-error.js";
import type { Changes, CommittedState } from "../../shared/module-store/write-buffer.js";
import type { Outcome, ReadLine, ReadRequest } from "../../shared/modules/messages.js";

const CACHE_BYTES = 4 * MIB;
const CACHE_ENTRY_OVERHEAD_BYTES = 256;

/** Reads through the store's thread. The cache is never stale, as this module is the one writer. */
export class RemoteState implements CommittedState {
  readonly #cache = new LRUCache<string, { value: Uint8Array | undefined }>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ value }, key) =>
      CACHE_ENTRY_OVERHEAD_BYTES + key.length + (value?.length ?? 0),
  });
  readonly #line: ReadLine;

  constructor(line: ReadLine) {
    this.#line = line;
  }

  get(key: string): Uint8Array | undefined {
    const cached = this.#cache.get(key);
    if (cached) return cached.value;
    const value = this.#ask<Uint8Array | undefined>({ method: "get", text: key });
    this.#cache.set(key, { value });
    return value;
  }

  listKeys(prefix: string): string[] {
    return this.#ask({ method: "listKeys", text: prefix });
  }

  /** If these changes fail to commit, this thread is ended and its cache with it. */
  remember(changes: Changes): void {
    for (const [key, value] of changes) this.#cache.set(key, { value });
  }

  #ask<T>(request: ReadRequest): T {
    const { port, answered } = this.#line;
    Atomics.store(answered, 0, 0);
    port.postMessage(request);
    // A loop, since the wake-up for the last answer may arrive only now.
    while (Atomics.load(answered, 0) === 0) Atomics.wait(answered, 0, 0);
    const outcome: Outcome<T> = present(receiveMessageOnPort(port), "the store's answer").message;
    if ("value" in outcome) return outcome.value;
    throw storeError("readFailed", outcome.message);
  }
}
