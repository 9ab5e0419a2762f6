// The process that runs one module's code. It holds no lock or LMDB handle, so it may be killed at
// any moment. A thread would not do: V8's heap limit and its aborts belong to the whole process.

import { setImmediate } from "node:timers/promises";
import { expose } from "comlink";
import { ignore } from "../../../shared/async/promises.js";
import type { SlotTiming } from "../../../shared/clock.js";
import { MIB } from "../../../shared/constants.js";
import type {
  Call,
  CallWrites,
  LoadedModule,
  Manifest,
  ModuleProcessApi,
} from "../../../shared/modules/messages.js";
import { packChanges } from "../../../shared/modules/store/undo-record.js";
import { type Changes, WriteBuffer } from "../../../shared/modules/store/write-buffer.js";
import { describeFailure } from "../../../shared/threads/describe-failure.js";
import { processEndpoint } from "../../../shared/threads/rpc.js";
import { StoreReader } from "./host-reads.js";
import { closeInheritedStores, limitResidentMemory, startWatchdog } from "./isolation.js";
import { LateUseGuard } from "./late-store-use.js";
import { loadScript } from "./load-javascript.js";
import { loadComponent } from "./load-wasm-component.js";
import { sendMessage } from "./pipe-client.js";

/** A longer batch saves fsyncs; a shorter one loses less work to a crash, and holds less memory. */
const MAX_BATCH_MS = 250;
const MAX_BATCH_BYTES = 16 * MIB;

/** How long a commit waits for work that a handler did not await. */
const MAX_LATE_USE_WAIT_MS = 10_000;

const committed = new StoreReader();
const lateUse = new LateUseGuard();
let manifest: Manifest;
let guest: LoadedModule;

async function load(given: Manifest, timing: SlotTiming): Promise<void> {
  manifest = given;
  const isComponent = manifest.entry.endsWith(".wasm");
  // The memory that jco needs to transpile a component does not count against the module.
  if (!isComponent) {
    limitResidentMemory(manifest.maxMemoryMb);
    lateUse.work.startWatching();
  }
  try {
    guest = await (isComponent ? loadComponent : loadScript)(manifest, timing);
  } catch (error) {
    throw new Error(describeFailure(error));
  }
  if (isComponent) limitResidentMemory(manifest.maxMemoryMb);
  await setImmediate();
}

async function run(calls: readonly Call[], usedBytes: number): Promise<CallWrites> {
  const buffer = new WriteBuffer(committed, usedBytes, manifest.maxStateBytes);
  const deadline = performance.now() + MAX_BATCH_MS;
  const replaced: Uint8Array[] = [];
  let completed = 0;
  let failure: CallWrites["failure"];
  try {
    for (const call of calls) {
      sendMessage({ type: "calling", call: completed });
      const old: Changes | undefined = manifest.reverts === "automatic" ? new Map() : undefined;
      await buffer.transact(
        (store) => lateUse.run(call, store, (guarded) => guest(call, guarded)),
        old,
      );
      // Work that the call did not await then runs, and fails, within this call's time limit, and is blamed on this call.
      await setImmediate();
      if (old) replaced.push(packChanges(old));
      completed++;
      if (performance.now() > deadline || buffer.weightBytes > MAX_BATCH_BYTES) break;
    }
  } catch (error) {
    failure = { call: completed, cause: describeFailure(error) };
  }
  if (failure) await setImmediate();
  sendMessage({ type: "returning" });
  await lateUse.endBatch(Math.min(manifest.callTimeoutMs, MAX_LATE_USE_WAIT_MS));
  committed.remember(buffer.changes);
  return { completed, failure, changes: buffer.changes, replaced };
}

closeInheritedStores();
startWatchdog();
process.on("uncaughtException", (error, origin) => {
  const context =
    origin === "unhandledRejection"
      ? "a promise that this call or an earlier one did not await was rejected: "
      : "";
  sendMessage({ type: "dying", cause: context + describeFailure(error) });
  process.exit(1);
});
// A service manager signals every process of a unit, but it is for the node to stop its modules.
process.on("SIGTERM", ignore);

const api: ModuleProcessApi = { load, run, forgetReads: () => committed.forget() };
expose(
  api,
  processEndpoint(process, (message) => process.send?.(message)),
);
