import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { onTestFinished } from "vitest";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

/** What is still reachable, which unlike the resident size does not depend on the allocator. */
async function liveBytes(): Promise<number> {
  for (let pass = 0; pass < 3; pass++) {
    collectGarbage();
    await setImmediate();
  }
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Reports each object that a global class makes, for as long as the running test. */
function watchClass(owner: any, name: string, onMade: (made: any) => void): void {
  const original = owner[name];
  owner[name] = new Proxy(original, {
    construct(target, args) {
      const made = new target(...args);
      onMade(made);
      return made;
    },
  });
  onTestFinished(() => {
    owner[name] = original;
  });
}

/**
 * Gives a measure of this thread's live memory. Node's `external` leaves shared memory out,
 * so each shared buffer is noted as it is made. `sharedMade` also counts those that were dropped.
 */
export function watchMemory() {
  const buffers: WeakRef<SharedArrayBuffer>[] = [];
  let sharedMade = 0;
  const note = (buffer: SharedArrayBuffer) => {
    buffers.push(new WeakRef(buffer));
    sharedMade += buffer.byteLength;
  };
  watchClass(globalThis, "SharedArrayBuffer", note);
  watchClass((globalThis as any).WebAssembly, "Memory", ({ buffer }) => note(buffer));
  return async () => {
    const unshared = await liveBytes();
    const shared = buffers.reduce((sum, held) => sum + (held.deref()?.byteLength ?? 0), 0);
    return { unshared, shared, total: unshared + shared, sharedMade };
  };
}
