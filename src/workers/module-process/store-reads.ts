import { LRUCache } from "lru-cache";
import { MIB } from "../../shared/constants.js";
import { type HostError, storeError } from "../../shared/module-store/host-error.js";
import type { KeyPage } from "../../shared/module-store/store-interface.js";
import type { Changes, CommittedState } from "../../shared/module-store/write-buffer.js";
import { requestSync } from "./pipe-client.js";

const CACHE_BYTES = 4 * MIB;
const CACHE_ENTRY_OVERHEAD_BYTES = 256;
/** A long list grows here, under the module's memory limit, and not in the node. */
const KEYS_PER_REQUEST = 4096;

const readFailed = (message: string): HostError => storeError("readFailed", message);

/** Reads through the store's thread, with a cache that only an undo makes stale. */
export class StoreReader implements CommittedState {
  readonly #cache = new LRUCache<string, { value: Uint8Array | undefined }>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ value }, key) =>
      CACHE_ENTRY_OVERHEAD_BYTES + key.length + (value?.length ?? 0),
  });

  get(key: string): Uint8Array | undefined {
    const cached = this.#cache.get(key);
    if (cached) return cached.value;
    const value = requestSync({ type: "get", key }, readFailed);
    this.#cache.set(key, { value });
    return value;
  }

  listKeys(prefix: string, page: KeyPage): string[] {
    const keys: string[] = [];
    const wanted = page.limit ?? Number.POSITIVE_INFINITY;
    for (;;) {
      const after = keys.at(-1) ?? page.after ?? "";
      const limit = Math.min(KEYS_PER_REQUEST, wanted - keys.length);
      const more = JSON.parse(
        String(requestSync({ type: "keys", prefix, after, limit }, readFailed)),
      );
      keys.push(...more);
      if (more.length < limit || keys.length === wanted) return keys;
    }
  }

  /** If these changes fail to commit, this process is ended and its cache with it. */
  remember(changes: Changes): void {
    for (const [key, value] of changes) this.#cache.set(key, { value });
  }

  forget(): void {
    this.#cache.clear();
  }
}
