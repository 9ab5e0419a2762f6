import type { Operation } from "../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../src/main/engine/backend/memory-backend.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { type Deferred, deferred } from "../../src/shared/async/promises.js";

/** Counts fsyncs, can hold them back, and can fail writes. */
export class GatedBackend extends MemoryBackend {
  override readonly persistent = true;
  syncs = 0;
  failsWrites = false;
  #gate: { reached: Deferred<void>; opened: Deferred<void> } | undefined;

  constructor() {
    super(FAMILIES);
  }

  holdSyncs() {
    const gate = { reached: deferred(), opened: deferred() };
    this.#gate = gate;
    return { reached: gate.reached.promise, release: () => gate.opened.resolve() };
  }

  override async write(operations: readonly Operation[]): Promise<void> {
    if (this.failsWrites) throw new Error("no space left");
    await super.write(operations);
  }

  override async sync(): Promise<void> {
    this.syncs++;
    this.#gate?.reached.resolve();
    await this.#gate?.opened.promise;
  }
}

/** Whether `promise` is still open once everything that is ready has run. */
export const isPending = (promise: Promise<unknown>) =>
  Promise.race([
    promise.then(() => false),
    new Promise<boolean>((resolve) => setImmediate(resolve, true)),
  ]);
