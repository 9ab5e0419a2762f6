import { LRUCache } from "lru-cache";
import type { Root } from "../../../shared/bytes.js";
import { MIB } from "../../../shared/constants.js";
import { present } from "../../../shared/errors.js";
import { HostError, storeError } from "../../../shared/modules/store/host-error.js";
import type { KeyPage } from "../../../shared/modules/store/types.js";
import type { Changes, CommittedState } from "../../../shared/modules/store/write-buffer.js";
import { containersOf, type Validator } from "../../../shared/ssz/containers.js";
import { schemeOfRegistry } from "../../../shared/ssz/registry.js";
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

const chainReadFailed = (message: string): HostError =>
  new HostError({ domain: "chain", kind: "internal", code: 1, message });

let last: { readonly block: Root; readonly ssz: Uint8Array | undefined } | undefined;

/** A block's post-state as SSZ, cached because fetching it is outside the call's time limit. */
export function readState(block: Root): Uint8Array | undefined {
  if (last?.block !== block)
    last = { block, ssz: requestSync({ type: "state", block }, chainReadFailed) };
  return last.ssz;
}

export function readValidators(): Validator[] {
  const registry = present(requestSync({ type: "validators" }, chainReadFailed), "the registry");
  const { State } = containersOf(schemeOfRegistry(registry));
  // A copy, or the keys would be `Buffer`s.
  return State.fields.validators.deserialize(new Uint8Array(registry));
}
