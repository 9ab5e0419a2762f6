// A handler may start work and not await it. Its writes would come after its transaction has ended,
// so they must fail the module, and if possible before the block is committed without them.
import { types } from "node:util";
import type { LocalStore } from "../../shared/module-store/store-interface.js";
import { describeFailure } from "../../shared/modules/describe-failure.js";
import type { Call } from "../../shared/modules/messages.js";
import { BackgroundWork } from "./background-work.js";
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
  readonly calls: { readonly type: Call["type"]; readonly state: WeakRef<CallState> }[];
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

/** Gives each call a store that fails the module when it is used late. */
export class LateUseGuard {
  #batch: Batch = { calls: [], isHandedOver: false };
  /** A module may hold a store for good without using it, and must not wait at every commit. */
  readonly #typesHeldForGood = new Set<Call["type"]>();
  readonly work = new BackgroundWork();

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
    batch.calls.push({ type: call.type, state: new WeakRef(state) });
    try {
      const result = await handler(guarded(store, state));
      if (types.isGeneratorObject(result))
        throw new Error("the handler is a generator, whose body never runs");
      return result;
    } finally {
      state.hasEnded = true;
    }
  }

  /** Waits, for up to `limitMs`, while the module has timers or I/O under way and still holds a call's store. */
  async endBatch(limitMs: number): Promise<void> {
    const deadline = performance.now() + limitMs;
    for (let waitMs = FIRST_CHECK_MS; ; waitMs *= 2) {
      const held = this.#typesStillHeld();
      if (held.length === 0) break;
      if (performance.now() > deadline) {
        for (const type of held) this.#typesHeldForGood.add(type);
        console.warn(
          `it has held a finished call's store for ${limitMs} ms while its timers or I/O go on. If that work writes to the store, await it, or the write is lost`,
        );
        break;
      }
      await this.work.pause(Math.min(waitMs, LONGEST_CHECK_MS));
    }
    this.#batch.isHandedOver = true;
    this.#batch = { calls: [], isHandedOver: false };
  }

  /** The types of the calls whose stores the module may still use. */
  #typesStillHeld(): Call["type"][] {
    const watched = this.#batch.calls.filter(({ type }) => !this.#typesHeldForGood.has(type));
    if (watched.length === 0 || !this.work.mayBeUnderWay()) return [];
    globalThis.gc?.();
    return watched.filter(({ state }) => state.deref()).map(({ type }) => type);
  }
}
