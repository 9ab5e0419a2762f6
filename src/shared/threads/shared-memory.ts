// Shared memory goes back to the system only once every thread that has seen it has collected its
// garbage, and an idle thread never does.
import { setTimeout } from "node:timers/promises";
import { BroadcastChannel } from "node:worker_threads";
import { MIB } from "../constants.js";

const CHANNEL = "verity-db: shared memory was dropped";
/** V8 starts a collection when the memory outside its heap has grown by 64 MiB. */
const PRESSURE_BYTES = 128 * MIB;
/** Ample time for a small heap to be collected. */
const COLLECTION_MS = 250;

const aligned = new WeakSet<ArrayBufferLike>();

/**
 * A growable buffer has pages of its own, where `malloc` would keep the memory once it is freed. So it
 * is also aligned, but JavaScript reads it more slowly than what `allocateAligned` gives.
 */
export function allocateShared(sizeBytes: number): Buffer {
  const buffer = new SharedArrayBuffer(sizeBytes, { maxByteLength: sizeBytes });
  aligned.add(buffer);
  return Buffer.from(buffer);
}

/** Has V8 collect this thread's garbage, in small steps. */
export async function collectSharedMemory(): Promise<void> {
  try {
    // Its pages are never touched, so it takes no real memory.
    Buffer.allocUnsafeSlow(PRESSURE_BYTES);
  } catch {
    // V8 collects before it refuses an allocation.
  }
  await setTimeout(COLLECTION_MS, undefined, { ref: false });
}

/** Collects in this thread, and in those that have called `collectWhenAsked`. */
export function collectInAllThreads(): void {
  const channel = new BroadcastChannel(CHANNEL);
  channel.postMessage(null);
  channel.close();
  void collectSharedMemory();
}

export function collectWhenAsked(): void {
  const channel = new BroadcastChannel(CHANNEL);
  channel.onmessage = collectSharedMemory;
  channel.unref();
}

/** Direct I/O moves whole pages of this size, between addresses and offsets that it divides. */
export const PAGE_BYTES = 4096;
const WASM_PAGE_BYTES = 65_536;

export const pageStart = (at: number): number => at - (at % PAGE_BYTES);
export const pageEnd = (at: number): number => pageStart(at + PAGE_BYTES - 1);

/** The part of WebAssembly that is used here; TypeScript declares it only along with the DOM. */
declare const WebAssembly: {
  Memory: new (pages: {
    initial: number;
    maximum: number;
    shared: true;
  }) => {
    buffer: SharedArrayBuffer;
  };
};

/** Shared memory of a fixed size that starts on a page, which only WebAssembly offers. */
export function allocateAligned(sizeBytes: number): Buffer {
  const pages = Math.ceil(sizeBytes / WASM_PAGE_BYTES);
  try {
    const { buffer } = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    aligned.add(buffer);
    return Buffer.from(buffer);
  } catch {
    // Each reserves gigabytes of addresses, which `ulimit -v` may refuse. Writes are then buffered.
    return Buffer.from(new SharedArrayBuffer(sizeBytes));
  }
}

export const isInAlignedMemory = (bytes: Uint8Array): boolean => aligned.has(bytes.buffer);
