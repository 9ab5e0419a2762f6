import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { abortError, type Deferred, deferred } from "../../shared/async.js";
import type { GossipKind } from "../chain/events.js";

/** Four slots of votes from a full registry. */
export const REMEMBERED_MESSAGES = 16_384;

/** It covers the proof too, so a forged copy never passes for the real message. */
export function messageId(kind: GossipKind, ssz: Uint8Array): string {
  return `${kind} ${hash("sha256", ssz, "base64")}`;
}

/** Verifies each message once, however many copies come. Only success is remembered. */
export class VerificationCache {
  readonly #passed = new LRUCache<string, true>({ max: REMEMBERED_MESSAGES });
  readonly #inFlight = new Map<string, Deferred<void>>();
  readonly #verifies: boolean;
  readonly #closing: AbortSignal;

  constructor(verifies: boolean, closing: AbortSignal) {
    this.#verifies = verifies;
    this.#closing = closing;
    // Closing waits for every call, and must not wait for a verifier that hangs.
    closing.addEventListener("abort", () => {
      for (const outcome of this.#inFlight.values()) outcome.reject(abortError(closing));
    });
  }

  /** Whether the message passed verification, which is always true without a verifier. */
  hasPassed(id: string): boolean {
    return !this.#verifies || this.#passed.has(id);
  }

  /** `verify` throws unless the proof holds. */
  async once(id: string, verify: () => Promise<void>): Promise<void> {
    if (!this.hasPassed(id)) await (this.#inFlight.get(id) ?? this.#start(id, verify)).promise;
  }

  #start(id: string, verify: () => Promise<void>): Deferred<void> {
    this.#closing.throwIfAborted();
    const outcome = deferred();
    this.#inFlight.set(id, outcome);
    verify()
      .then(() => void this.#passed.set(id, true))
      .finally(() => this.#inFlight.delete(id))
      .then(outcome.resolve, outcome.reject);
    return outcome;
  }
}
