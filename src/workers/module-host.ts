// Runs one module's code. It holds no file, lock or LMDB handle, so it may be ended at any moment.
import { setImmediate } from "node:timers/promises";
import { type MessagePort, workerData } from "node:worker_threads";
import { expose } from "comlink";
import type { LocalStore } from "../shared/module-store/local-store.js";
import { WriteBuffer } from "../shared/module-store/write-buffer.js";
import { CallClock } from "../shared/modules/call-clock.js";
import { describeFailure } from "../shared/modules/describe-failure.js";
import { endpointOf } from "../shared/modules/endpoint.js";
import type { CallResults, ModuleThreadApi, ModuleThreadData } from "../shared/modules/messages.js";
import { loadComponent } from "./module-host/component.js";
import type { Guest } from "./module-host/guest.js";
import { RemoteState } from "./module-host/remote-state.js";
import { loadScript } from "./module-host/script.js";

/** A longer batch saves fsyncs; a shorter one loses less work to a crash. */
const MAX_BATCH_MS = 250;

const { port, data } = workerData as { port: MessagePort; data: ModuleThreadData };
const { manifest } = data;
const clock = new CallClock(data.callClock);
const committed = new RemoteState(data.reads);
const buffer = new WriteBuffer(committed, data.usedBytes, manifest.maxStateBytes);
let guest: Guest;

/** Work that the module did not await could hold up the answer, so it too runs on the clock. */
async function stopClock(): Promise<void> {
  await setImmediate();
  clock.stop();
}

async function runCalls(calls: readonly ((store: LocalStore) => unknown)[]): Promise<CallResults> {
  const deadline = performance.now() + MAX_BATCH_MS;
  let completed = 0;
  let failure: string | undefined;
  try {
    for (const call of calls) {
      clock.start(completed);
      await buffer.transact(call);
      completed++;
      if (performance.now() > deadline) break;
    }
  } catch (error) {
    failure = describeFailure(error);
  }
  await stopClock();
  const changes = buffer.takeChanges();
  committed.remember(changes);
  return { completed, changes, failure };
}

const api: ModuleThreadApi = {
  async load() {
    guest = await (manifest.entry.endsWith(".wasm") ? loadComponent : loadScript)(manifest);
    await stopClock();
  },
  init: () => runCalls([(store) => guest.init(store)]),
  deliver: (events) => runCalls(events.map((event) => (store) => guest.onEvent(event, store))),
};

expose(api, endpointOf(port));
