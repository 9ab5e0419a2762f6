// A handler may start work and not await it. Its writes would come after its transaction has ended,
// so they must fail the module, and if possible before the block is committed without them.
import type { LocalStore } from "../../shared/module-store/store-interface.js";
import { describeFailure } from "../../shared/modules/describe-failure.js";
import type { Call } from "../../shared/modules/messages.js";
import { pause } from "../../shared/retry.js";
import { sendMessage } from "./pipe-client.js";

const FIRST_CHECK_MS = 5;
const LONGEST_CHECK_MS = 500;

/** What the store of one call knows. It can be collected once the module holds that store no more. */
interface CallState {
  readonly call: Pick<Call, "type" | "slot">;
  /** Its place in its batch. */
  readonly index: number;
  readonly batch: Batch;
  hasEnded: boolean;
}

interface Batch {
  readonly calls: WeakRef<CallState>[];
  isHandedOver: boolean;
}

/** Ends the process, since the module's own `catch` could swallow an error. */
function failLateUse({ call, index, batch }: CallState, use: string): never {
  const { isHandedOver } = batch;
  const problem = isHandedOver
    ? `${use} came after ${call.type} at slot ${call.slot} was committed, so its writes are lost. ` +
      "Await all work that uses the store, and rewind the module to before that slot"
    : `${use} came after the handler had returned. Await all work that uses the store`;
  if (!isHandedOver) sendMessage({ type: "calling", call: index });
  sendMessage({
    type: "dying",
    cause: describeFailure(new Error(problem)),
    hasLostWrites: isHandedOver,
  });
  process.exit(1);
}

function guarded(store: LocalStore, state: CallState): LocalStore {
  const guard =
    <Args extends unknown[], Result>(name: keyof LocalStore, use: (...args: Args) => Result) =>
    (...args: Args): Result =>
      state.hasEnded
        ? failLateUse(state, `store.${name}(${JSON.stringify(args[0]) ?? ""})`)
        : use(...args);
  return {
    get: guard("get", store.get),
    set: guard("set", store.set),
    delete: guard("delete", store.delete),
    listKeys: guard("listKeys", store.listKeys),
  };
}

/** The channel to the node, standard output and standard error. */
const OWN_PIPES = 3;

function hasTimersOrIo(): boolean {
  const resources = process.getActiveResourcesInfo();
  return resources.length > OWN_PIPES || resources.some((kind) => kind !== "PipeWrap");
}

/** Gives each call a store that fails the module when it is used late. */
export class LateUseGuard {
  #batch: Batch = { calls: [], isHandedOver: false };
  #hasGivenUp = false;

  async run(
    call: Call,
    store: LocalStore,
    handler: (store: LocalStore) => unknown,
  ): Promise<unknown> {
    const batch = this.#batch;
    const state = {
      call: { type: call.type, slot: call.slot },
      index: batch.calls.length,
      batch,
      hasEnded: false,
    };
    batch.calls.push(new WeakRef(state));
    try {
      return await handler(guarded(store, state));
    } finally {
      state.hasEnded = true;
    }
  }

  /** Waits, for up to `limitMs`, while the module has timers or I/O under way and still holds a call's store. */
  async endBatch(limitMs: number): Promise<void> {
    const deadline = performance.now() + limitMs;
    for (let waitMs = FIRST_CHECK_MS; !this.#hasGivenUp && this.#mayStillUseStore(); waitMs *= 2) {
      // A module may hold a store for good without using it, and must not wait at every commit.
      this.#hasGivenUp = performance.now() > deadline;
      if (!this.#hasGivenUp) await pause(Math.min(waitMs, LONGEST_CHECK_MS));
      else
        console.warn(
          `it has held a finished call's store for ${limitMs} ms while its timers or I/O go on. If that work writes to the store, await it, or the write is lost`,
        );
    }
    this.#batch.isHandedOver = true;
    this.#batch = { calls: [], isHandedOver: false };
  }

  #mayStillUseStore(): boolean {
    if (!hasTimersOrIo()) return false;
    globalThis.gc?.();
    return this.#batch.calls.some((call) => call.deref());
  }
}
