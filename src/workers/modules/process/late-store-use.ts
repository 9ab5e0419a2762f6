// A handler may start work and not await it. Its writes would come after its transaction has ended,
// so they must fail the module, and if possible before the block is committed without them.
import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { types } from "node:util";
import type { Call } from "../../../shared/modules/messages.js";
import type { LocalStore } from "../../../shared/modules/store/types.js";
import { describeFailure } from "../../../shared/threads/describe-failure.js";
import { BackgroundWork } from "./background-work.js";
import { sendMessage } from "./pipe-client.js";

const FIRST_CHECK_MS = 5;
const LONGEST_CHECK_MS = 500;
const ADVICE = "Await all work that uses the store, and use only the store that the call was given";
const SHARED_WORK =
  ". A queue or a connection counts as the work of the call that started it, so start it at the top level";
const HOW_A_STORE_IS_HELD =
  "A variable can hold a store, and so can any callback that is written inside a function with a closure over it. Clear such timers before the handler returns, or start them in a function that has no store";

interface CallState extends Pick<Call, "type" | "slot"> {
  /** Its place in its batch. */
  readonly index: number;
  stage: "running" | "returned" | "handed over";
}

/** Only the functions of a call's store refer to this, so it is collected once the module drops them. */
interface StoreHandle {
  readonly call: CallState;
}

/** Ends the process, since the module's own `catch` could swallow an error. */
function fail({ type, slot, index, stage }: CallState, problem: string): never {
  const cause = describeFailure(new Error(problem));
  if (stage !== "handed over") sendMessage({ type: "calling", call: index });
  // `init` runs again at every start, so it leaves nothing to rewind.
  const hasLostWrites = stage === "handed over" && type !== "init";
  sendMessage({ type: "dying", cause, ...(hasLostWrites && { lostCall: { type, slot } }) });
  process.exit(1);
}

function failLateUse(call: CallState, use: string, hint: string): never {
  const advice = ADVICE + hint;
  if (call.stage !== "handed over")
    fail(call, `${use} came after the handler had returned. ${advice}`);
  if (call.type === "init") fail(call, `${use} came after init was committed. ${advice}`);
  const lost = `${use} came after ${call.type} at slot ${call.slot} was committed, so its writes are lost`;
  fail(call, `${lost}. ${advice}. Then rewind the module to before that slot, or purge its store`);
}

/** Gives each call a store that fails the module when it is used late. */
export class LateUseGuard {
  /** The call that started the code which is running now. */
  readonly #origin = new AsyncLocalStorage<CallState>();
  readonly work = new BackgroundWork(() => this.#origin.getStore());
  #batch: { readonly call: CallState; readonly handle: WeakRef<StoreHandle> }[] = [];

  async run(
    { type, slot }: Call,
    store: LocalStore,
    handler: (store: LocalStore) => unknown,
  ): Promise<unknown> {
    const call: CallState = { type, slot, index: this.#batch.length, stage: "running" };
    const handle = { call };
    this.#batch.push({ call, handle: new WeakRef(handle) });
    try {
      const result = await this.#origin.run(call, handler, this.#guarded(store, handle));
      if (types.isGeneratorObject(result))
        throw new Error("the handler is a generator, whose body never runs");
      return result;
    } finally {
      call.stage = "returned";
    }
  }

  /** Waits while a call of the batch may still use a store, and fails that call after `limitMs`. */
  async endBatch(limitMs: number): Promise<void> {
    const deadlineMs = performance.now() + limitMs;
    for (let waitMs = FIRST_CHECK_MS; ; waitMs *= 2) {
      const unfinished = await this.#findUnfinished();
      if (!unfinished) break;
      if (performance.now() > deadlineMs) {
        const problem = `${limitMs} ms after the handler had returned, the module still held a store and had timers or I/O under way (${unfinished.type})`;
        fail(unfinished.call, `${problem}. ${ADVICE}. ${HOW_A_STORE_IS_HELD}`);
      }
      await this.work.pause(Math.min(waitMs, LONGEST_CHECK_MS));
    }
    for (const { call } of this.#batch.splice(0)) call.stage = "handed over";
  }

  #guarded(store: LocalStore, handle: StoreHandle): LocalStore {
    const guard =
      <Args extends unknown[], Result>(name: keyof LocalStore, use: (...args: Args) => Result) =>
      (...args: Args): Result => {
        // Through a shared variable, an earlier call's work can reach the store of the running one.
        const origin = this.#origin.getStore();
        const call = origin && origin.stage !== "running" ? origin : handle.call;
        if (call.stage === "running") return use(...args);
        const what = `store.${name}(${JSON.stringify(args[0]) ?? ""})`;
        return failLateUse(call, what, handle.call.stage === "running" ? SHARED_WORK : "");
      };
    return {
      get: guard("get", store.get),
      set: guard("set", store.set),
      delete: guard("delete", store.delete),
      listKeys: guard("listKeys", store.listKeys),
    };
  }

  /**
   * The first call whose work may still use a store. Only a collection can tell such work from a
   * heartbeat or a notification that holds none, so one is forced if any work is under way.
   */
  async #findUnfinished(): Promise<{ call: CallState; type: string } | undefined> {
    if (this.work.underWay().length === 0) return undefined;
    // What a weak reference has given out stays alive until the next turn.
    await setImmediate();
    globalThis.gc?.();
    const underWay = this.work.underWay();
    const held = this.#batch.find(({ handle }) => handle.deref());
    if (!held || !underWay[0]) return undefined;
    const own = underWay.find(({ owner }) => owner && owner.stage !== "handed over");
    return { call: own?.owner ?? held.call, type: (own ?? underWay[0]).type };
  }
}
